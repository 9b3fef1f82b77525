"""The capture on a virtual screen of its own, with a real window manager."""

import os
import shutil
import subprocess
import time
from contextlib import ExitStack

import pytest

from tracemill.desktop.capture.factory import open_capture

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("Xvfb", "openbox", "xterm", "xdotool", "setxkbmap"))),
    reason="It needs xvfb, openbox, xterm and xdotool.",
)
X = pytest.importorskip("Xlib.X")
Display = pytest.importorskip("Xlib.display").Display

CHANGED, CLICK, TYPED = "Active window changed", "Left click", "Entered text"
LEDGER, MAIL = (100, 100), (700, 100)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Screen:
    def __init__(self, stack):
        self.stack, self.environment = stack, {"PATH": os.environ["PATH"], "LC_ALL": "C.UTF-8"}
        self.server = self.start("Xvfb", "-displayfd", "1", "-screen", "0", "1200x600x24", "-noreset")
        self.name = self.environment["DISPLAY"] = f":{self.server.stdout.readline().strip()}"

    def start(self, *command):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        process = self.stack.enter_context(subprocess.Popen(command, env=self.environment, text=True, **streams))
        self.stack.callback(process.terminate)
        return process

    def run(self, *command):
        return subprocess.check_output(command, env=self.environment, text=True, timeout=60).strip()

    def do(self, words):
        return self.run("xdotool", *words.split())

    def terminal(self, title, x):
        self.start("xterm", "-T", title, "-geometry", f"60x20+{x}+0", "-e", "sh", "-c", "stty raw; cat >/dev/null")
        return self.do(f"search --sync --onlyvisible --name ^{title}$")

    def popup(self, name, x, y, width, height):
        """Shows a window that no window manager handles, as menus, lockers and on-screen keyboards are."""
        root = self.display.screen().root
        window = root.create_window(x, y, width, height, 0, X.CopyFromParent, override_redirect=True)
        window.set_wm_class(name, name)
        window.map()
        self.display.sync()
        return window

    def remove(self, window):
        window.destroy()
        self.display.sync()


@pytest.fixture(scope="module")
def screen():
    with ExitStack() as stack:
        made = Screen(stack)
        made.display = Display(made.name)
        stack.callback(made.display.close)
        made.start("openbox", "--startup", "echo ready").stdout.readline()
        made.mail, made.ledger = made.terminal("Mail", 600), made.terminal("Ledger", 0)
        yield made


class Recording:
    def __init__(self, **options):
        self.seen = []
        self.capture = open_capture(self.seen.append, **options)
        self.capture.start()

    def events(self):
        return [(each.keyboard_command or each.event_type, each.window_title) for each in self.seen]

    def wait_for(self, *event):
        wait_until(lambda: event in self.events())

    def kinds(self):
        """Stops, and gives what followed the first window."""
        self.capture.stop()
        return [kind for kind, _ in self.events()[1:]]


@pytest.fixture
def on_x11(monkeypatch):
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    monkeypatch.delenv("XDG_SESSION_TYPE", raising=False)
    return lambda name: monkeypatch.setenv("DISPLAY", name)


@pytest.fixture
def recording(screen, on_x11):
    on_x11(screen.name)
    screen.do(f"mousemove 100 100 windowactivate --sync {screen.ledger}")
    made = Recording()
    yield made
    made.capture.stop()


def test_events_come_in_order_with_their_window(screen, recording):
    screen.do("click 1 click 4 click 5 type Secret,1")
    screen.do("key BackSpace space Left ctrl+c mousemove 700 100 click 1")
    wait_until(lambda: screen.do("getwindowfocus") == screen.mail)
    screen.do("key ctrl+shift+v F8 Return click 3")
    recording.capture.stop()
    assert recording.events() == [
        *((kind, "Ledger") for kind in (CHANGED, CLICK, TYPED, "CTRL+C")),
        *((kind, "Mail") for kind in (CHANGED, CLICK, "CTRL+SHIFT+V", "F8", "ENTER", "Right click")),
    ]
    assert [each.position for each in recording.seen if each.position] == [LEDGER, MAIL, MAIL]
    assert {each.process_name for each in recording.seen} == {"xterm"}


def test_nothing_is_heard_while_it_is_stopped(screen, recording):
    recording.capture.stop()
    screen.do("key F2")
    assert not recording.capture.is_running
    recording.capture.start()
    screen.do("key F3")
    assert recording.kinds() == [CHANGED, "F3"]


def test_a_new_title_and_a_copy_are_events_but_a_selection_is_not(screen, recording):
    screen.do(f"set_window --name Invoice {screen.ledger}")
    recording.wait_for(CHANGED, "Invoice")
    screen.do(f"set_window --name Ledger {screen.ledger} set_window --name Mail {screen.mail}")
    owner = screen.display.screen().root.create_window(0, 0, 1, 1, 0, X.CopyFromParent)
    for selection, key in (("PRIMARY", "F2"), ("CLIPBOARD", "F3")):
        owner.set_selection_owner(screen.display.get_atom(selection), X.CurrentTime)
        screen.display.sync()
        screen.do(f"key {key}")
    assert recording.kinds() == [CHANGED, CHANGED, "F2", "Clipboard changed", "F3"]


# The numbers are key codes: 37 is Ctrl, 108 the right Alt, 54 the US layout's C, 31 its I, and 24 its Q.
@pytest.mark.parametrize(
    ("layout", "keys", "expected"),
    [
        ("ru", "54 37+54", [TYPED, "CTRL+C"]),
        ("us -variant dvorak", "37+31", ["CTRL+C"]),
        ("us,us -variant ,dvorak -option grp:caps_toggle", "66 37+31 66 37+54", ["CTRL+C", "CTRL+C"]),
        ("de", "108+24 21 26 37+108+24", [TYPED]),
    ],
)
def test_layouts(screen, recording, layout, keys, expected):
    screen.do("key Shift_L")
    screen.run("setxkbmap", *layout.split())
    try:
        for chord in keys.split():
            codes = [int(code) for code in chord.split("+")]
            for kind, order in ((X.KeyPress, codes), (X.KeyRelease, codes[::-1])):
                for code in order:
                    screen.display.xtest_fake_input(kind, code)
        screen.display.sync()
        assert recording.kinds() == expected
    finally:
        screen.run("setxkbmap", "us", "-variant", "", "-option", "")


def test_a_held_key_is_one_command(screen, recording):
    screen.do("keydown F8 sleep 0.9 keyup F8 key F8")
    assert recording.kinds() == ["F8", "F8"]


def test_nothing_is_heard_on_the_lock_screen(screen, recording):
    locker = screen.popup("i3lock", 0, 0, 1200, 600)
    recording.wait_for("Session Locked", "Ledger")
    screen.do("click 1 key p ctrl+u Return")
    screen.remove(locker)
    screen.do("key F2")
    assert recording.kinds() == ["Session Locked", "Session Unlocked", "F2"]


def test_a_click_on_a_popup_is_typing_if_it_sends_a_key(screen, recording, monkeypatch):
    monkeypatch.setattr("tracemill.desktop.capture.x11.window_lookup.getpid", lambda: -1)  # It is another program's.
    popup = screen.popup("unknown", 50, 50, 100, 100)
    screen.do("mousedown 1 key p mouseup 1 mousedown 1 key w mouseup 1 click 1 key F2")
    kinds = recording.kinds()
    screen.remove(popup)
    assert kinds == [TYPED, CLICK, "F2"]


def test_a_click_on_the_recorders_own_window_is_no_event(screen, recording):
    popup = screen.popup("tracemill", 50, 50, 100, 100)
    screen.do("click 1 key F2")
    kinds = recording.kinds()
    screen.remove(popup)
    assert kinds == ["F2"]


def test_a_dialog_names_its_owner(screen, recording):
    dialog, owner = (screen.display.create_resource_object("window", int(one)) for one in (screen.ledger, screen.mail))
    dialog.set_wm_transient_for(owner)
    screen.display.sync()
    screen.do("key F2")
    recording.capture.stop()
    dialog.delete_property(screen.display.get_atom("WM_TRANSIENT_FOR"))
    screen.display.sync()
    assert recording.seen[-1].owners == (("xterm", "Mail"),)


def test_fast_input_is_complete(screen, recording):
    for _ in range(250):
        for kind, detail in [(X.ButtonPress, 1), (X.ButtonRelease, 1), (X.KeyPress, 74), (X.KeyRelease, 74)]:
            screen.display.xtest_fake_input(kind, detail)
    screen.display.sync()
    # Stopping waits only 10 s for a backlog, which is too short on a busy machine.
    wait_until(lambda: len(recording.seen) > 500)
    assert recording.kinds() == [CLICK, "F8"] * 250


def test_moving_the_mouse_ends_idleness(screen, on_x11):
    on_x11(screen.name)
    recording = Recording(idle_seconds=1.2)
    wait_until(lambda: "User Idle Started" in dict(recording.events()))

    def moved():
        screen.do("mousemove_relative 1 0")
        return "User Idle Ended" in dict(recording.events())

    wait_until(moved)
    assert recording.kinds()[:2] == ["User Idle Started", "User Idle Ended"]


def test_the_end_of_the_screen_ends_the_capture(on_x11):
    with ExitStack() as stack:
        on_x11(Screen(stack).name)
        recording = Recording()
    wait_until(lambda: not recording.capture.is_running)
    recording.capture.stop()
