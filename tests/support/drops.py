"""Drops a file on a page, with the events that a browser sends when one is dragged in."""

import base64


def drop_file(page, name, content):
    """Also checks that the page takes the file, or else a browser would leave the page to show it."""
    was_left_to_browser = page.evaluate(
        """([name, content]) => {
          const dataTransfer = new DataTransfer();
          dataTransfer.items.add(new File([Uint8Array.from(atob(content), (byte) => byte.charCodeAt(0))], name));
          const options = { dataTransfer, bubbles: true, cancelable: true };
          return ["dragover", "drop"].map((type) => document.body.dispatchEvent(new DragEvent(type, options)));
        }""",
        [name, base64.b64encode(content).decode()],
    )
    assert was_left_to_browser == [False, False]
