"""Seeded random walks over a page, which check that a reload and Back show what was seen before.

A walk finds the controls by itself, so a new one is covered without a line here. It is never reloaded, since that
would wipe whatever stale state it has gathered. A second tab takes over its place in the history and is reloaded.
"""

import random
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

SCRIPT = Path(__file__).with_suffix(".js")
EMPTY_PAGE = '<link rel="icon" href="data:,">'
KEYS = ("Escape", "ArrowDown", "ArrowUp", "ArrowLeft", "ArrowRight", "w", "s", "a", "d", "f", "0")
#: A thing may lie this many pixels from where it was.
TOLERANCE = 2
#: How often a kind of action is chosen, if not once. The run list and other pages have walks of their own.
WEIGHTS = {"drawing": 3, "picker": 2, "button": 2, "link": 2, "row": 2, "elsewhere": 0.7}


class Sight(NamedTuple):
    """A place in the browser's history, and what is seen there."""

    href: str
    state: object
    entry: int
    #: For each thing on screen, its description and its edges.
    picture: list


class DifferentPictureError(AssertionError):
    pass


def look(page):
    """What a page shows once it has come to rest, with neither the mouse nor the focus on anything."""
    page.bring_to_front()  # A tab in the background draws one frame a second.
    page.mouse.move(0, 0)
    return Sight(**page.evaluate("walk.look()"))


def missing_from(picture, other):
    """The things of a picture that the other doesn't have in the same place."""
    places = defaultdict(list)
    for description, edges in other:
        places[description].append(edges)

    def is_there(description, edges):
        return any(
            max(abs(a - b) for a, b in zip(edges, each, strict=True)) <= TOLERANCE for each in places[description]
        )

    return [f"{description} at {edges}" for description, edges in picture if not is_there(description, edges)]


class Walk:
    """Opens an address in `page`. `do` and `wander` act on it, and `retrace` goes back through all its history."""

    def __init__(self, page, address):
        page.context.add_init_script(path=SCRIPT)
        self.page = page
        self.twin = page.context.new_page()
        # Only a document of the server's origin can take over an entry. An empty one costs the least.
        self.twin.route("**", lambda route: route.fulfill(content_type="text/html", body=EMPTY_PAGE))
        self.twin.goto(address)
        self.twin.unroute("**")
        self.open(address)

    def open(self, address):
        """Begins anew at an address."""
        self.page.bring_to_front()
        self.page.goto(address)
        self.path = urlsplit(address).path
        self.actions = [f"open {address}"]
        self.sight = look(self.page)
        #: What was last seen at each entry of the history.
        self.seen = {self.sight.entry: self.sight}

    def do(self, description, action):
        """Calls `action`, and checks that a reload shows what that led to."""
        self.actions.append(description)
        action()
        self.sight = look(self.page)
        self.seen[self.sight.entry] = self.sight
        if self.page.locator(".menu").count():
            return
        self.twin.evaluate(
            "([state, href]) => history.replaceState(state, '', href)", [self.sight.state, self.sight.href]
        )
        self.twin.bring_to_front()
        self.twin.reload()
        self._compare("A reload", self.sight, self.twin)
        self.page.bring_to_front()

    def back(self):
        """Goes back, and checks that it shows what was last seen there."""
        self.actions.append("Back")
        self.page.go_back()
        self.sight = self._compare("Back", self.seen[self.sight.entry - 1], self.page)

    def retrace(self):
        self._close_menu()
        while self.sight.entry > min(self.seen):
            self.back()

    def wander(self, seed, steps):
        chance = random.Random(seed)
        for _ in range(steps):
            self._step(chance)
            if urlsplit(self.sight.href).path != self.path:
                self.back()

    def _step(self, chance):
        by_kind = defaultdict(list, key=[None])
        for control in self.page.evaluate("walk.controls()"):
            is_elsewhere = control["leaves"] or control["area"] == "runs"
            by_kind["menu" if control["area"] == "menu" else "elsewhere" if is_elsewhere else control["kind"]].append(
                control
            )
        if "menu" in by_kind:
            by_kind = {"menu": by_kind["menu"]}
        elif self.sight.entry > min(self.seen):
            by_kind["back"] = [None]
        [kind] = chance.choices(list(by_kind), [WEIGHTS.get(kind, 1) for kind in by_kind])
        if kind == "back":
            self.back()
            self.do("stay", lambda: None)
        elif kind == "key":
            key = chance.choice(KEYS)
            self.do(f"press {key}", lambda: self.page.keyboard.press(key))
        else:
            control = chance.choice(by_kind[kind])
            plan = PLANS.get(control["kind"], _click)
            verb, action = plan(self, control, chance)
            self.do(f"{verb} {control['name']}", action)

    def _close_menu(self):
        if self.page.locator(".menu").count():
            self.do("press Escape", lambda: self.page.keyboard.press("Escape"))

    def _compare(self, cause, wanted, page):
        found = look(page)
        lost, gained = missing_from(wanted.picture, found.picture), missing_from(found.picture, wanted.picture)
        if not lost and not gained:
            return found
        lines = [f"{cause} shows another picture. The walk was:", *self.actions, f"Before: {wanted.href}"]
        lines += [*lost[:8], f"({len(lost)} things)", f"After: {found.href}", *gained[:8], f"({len(gained)} things)"]
        raise DifferentPictureError("\n  ".join(lines))


# Each plan takes a control, and returns the words for what it will do and the function that does it.


def _click(walk, control, chance):
    return "click", lambda: walk.page.mouse.click(*control["point"])


def _element(walk, control):
    return walk.page.evaluate_handle("point => document.elementFromPoint(...point)", control["point"]).as_element()


def _pick(walk, control, chance):
    value = chance.choice(control["options"])
    return f"pick {value!r} in", lambda: _element(walk, control).select_option(value)


def _type(walk, control, chance):
    """Types a word that is on screen, a number or nothing. Enter is the next action, since it may add an entry."""
    words = sorted(set(re.findall(r"[A-Za-z]{3,}", walk.page.inner_text("#view"))))
    is_number = _element(walk, control).get_attribute("type") == "number"
    text = chance.choice(["", "2", "64"] if is_number else ["", "2", "a", "mul", "conv", chance.choice(words)])
    box = _element(walk, control)
    box.fill(text)
    walk.page.evaluate("walk.rest()")
    if walk.page.evaluate("location.href") == walk.sight.href:  # It is only a draft until Enter.
        return f"type {text!r} and Enter in", lambda: box.press("Enter")
    walk.do(f"type {text!r} in {control['name']}", lambda: None)
    return "press Enter in", lambda: box.evaluate("box => box.isConnected") and box.press("Enter")


def _scroll(walk, control, chance):
    pixels = chance.choice([-200, 150, 600])
    script = """([point, pixels]) => {
      let element = document.elementFromPoint(...point);
      while (element.scrollHeight <= element.clientHeight || !/auto|scroll/.test(getComputedStyle(element).overflowY))
        element = element.parentElement;
      element.scrollBy(0, pixels);
    }"""
    return f"scroll by {pixels}", lambda: walk.page.evaluate(script, [control["point"], pixels])


def _gesture(walk, control, chance):
    """Clicks, drags or turns the wheel anywhere on a drawing or a slider."""
    left, top, width, height = control["box"]
    start, end = [(round(left + chance.random() * width), round(top + chance.random() * height)) for _ in range(2)]
    turn = chance.choice([-400, -150, 200])
    mouse = walk.page.mouse

    def drag():
        mouse.move(*start)
        mouse.down()
        mouse.move(*end, steps=3)
        mouse.up()

    def wheel():
        mouse.move(*start)
        mouse.wheel(0, turn)

    def click():
        mouse.move(*start)
        walk.page.evaluate("walk.rest()")  # Plotly takes a click only for a point that it has had time to hover on.
        mouse.click(*start)

    clicks = [(f"click at {start} on", click)] * 2
    return chance.choice(
        [*clicks, (f"drag {start} to {end} on", drag), (f"turn the wheel by {turn} at {start} on", wheel)]
    )


PLANS = {"picker": _pick, "box": _type, "scroller": _scroll, "drawing": _gesture, "slider": _gesture}
