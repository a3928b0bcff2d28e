"""A program with no accessibility tree: a red target on white. It prints the input that it gets."""

import os

from Xlib import X
from Xlib.display import Display

display = Display()
screen = display.screen()
event_mask = X.ExposureMask | X.ButtonPressMask | X.ButtonReleaseMask | X.KeyPressMask | X.KeyReleaseMask
window = screen.root.create_window(
    0, 0, 1500, 900, 0, screen.root_depth, background_pixel=0xFFFFFF, event_mask=event_mask
)
window.set_wm_name("Sample canvas")
window.set_wm_class("canvas", "canvas")
window.change_property(display.get_atom("_NET_WM_PID"), display.get_atom("CARDINAL"), 32, [os.getpid()])
if os.environ.get("SAMPLE_TRANSIENT"):
    window.set_wm_transient_for(screen.root)
window.map()
red, is_exposed = window.create_gc(foreground=0xFF0000), False
while event := display.next_event():
    if event.type == X.Expose:
        window.fill_rectangle(red, 1200, 700, 12, 12)
        display.sync()
        if not is_exposed:
            print("ready")
        is_exposed = True
    elif event.type in (X.ButtonPress, X.ButtonRelease):
        hit = 1200 <= event.event_x < 1212 and 700 <= event.event_y < 712
        print("down" if event.type == X.ButtonPress else "up", event.detail, "hit" if hit else "miss")
    elif event.type in (X.KeyPress, X.KeyRelease):
        print("key" if event.type == X.KeyPress else "release", event.detail, event.time)
