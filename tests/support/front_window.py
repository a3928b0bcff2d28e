"""Opens a document as a user would, outside any task."""

from tests.support.app import wait_until


def open_in_front(computer, program, path):
    def get_front_window():
        window = computer.run_xdotool("getactivewindow")
        return window, computer.run_xdotool("getwindowname", window)

    previous = get_front_window()
    computer.start_process(program, path)
    wait_until(lambda: (front := get_front_window()) != previous and path.name in front[1], 120)
