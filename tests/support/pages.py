"""Small helpers for driving pages."""

from urllib.parse import parse_qs, urlsplit

from tests.support.programs import wait_for


def parameter(page, name):
    return parse_qs(urlsplit(page.evaluate("location.href")).query).get(name, [None])[0]


def idle(page):
    """Wait until nothing has been loading for a few frames."""
    page.evaluate(
        """async () => {
          for (let calm = 0; calm < 12; calm = document.body.hasAttribute("aria-busy") ? 0 : calm + 1)
            await new Promise(requestAnimationFrame);
        }"""
    )


def drag(page, locator, start, end):
    """Drag between two points given as shares of an element's width and height."""
    box = locator.bounding_box()
    points = [(box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in (start, end)]
    page.mouse.move(*points[0])
    page.mouse.down()
    page.mouse.move(*points[1], steps=5)
    page.mouse.up()


def column(page, field):
    """The texts of a table's column, once it has any."""
    return wait_for(page.locator(f'.tabulator-cell[tabulator-field="{field}"]').all_inner_texts)
