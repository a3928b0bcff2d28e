"""The global hotkey that opens the quick input window.

Unlike the stop key, which uses a keyboard listener, it is registered with the operating system: the active
application never receives it, no other keystroke is observed, and waiting uses no CPU.
"""
