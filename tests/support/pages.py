"""Find things on a page in the browser."""

from playwright.sync_api import expect

expect.set_options(timeout=30_000)


def pane(page, plane: str):
    return page.locator(f".pane[data-plane={plane}]")


def answer(page, name: str, text: str):
    return page.locator(f"[data-name={name}]").get_by_role("button", name=text, exact=True)


def refresh(page) -> None:
    """What happens when a reader comes back to a tab, without waiting for the next poll."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def centre_of(page, plane: str, test: str) -> list[float] | None:
    """Where the pixels of some colour lie, as fractions of a pane."""
    return (
        pane(page, plane)
        .locator("canvas")
        .evaluate(
            f"""(canvas) => {{
          const {{ width, height }} = canvas;
          const {{ data }} = canvas.getContext("2d").getImageData(0, 0, width, height);
          let [x, y, n] = [0, 0, 0];
          for (let i = 0; i < width * height; i++) {{
            const [r, g, b] = data.subarray(4 * i);
            if ({test}) [x, y, n] = [x + (i % width), y + i / width, n + 1];
          }}
          return n ? [x / n / width, y / n / height] : null;
        }}"""
        )
    )


YELLOW = "r > b + 25 && g > b + 20"
