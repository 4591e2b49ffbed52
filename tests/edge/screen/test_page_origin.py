"""What another website can do through the operator's Chromium."""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from tests.edge.screen.scenes import GOOD, one_size


@one_size
def test_another_website_cannot_trigger_read_or_frame_the_box(bench, screen):
    class OtherSite(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(f'<iframe src="{bench.url}"></iframe>'.encode())

    result = bench.inspect(GOOD)
    with ThreadingHTTPServer(("127.0.0.1", 0), OtherSite) as site:
        Thread(target=site.serve_forever).start()
        try:
            screen.page.goto(f"http://127.0.0.1:{site.server_port}/")
        finally:
            site.shutdown()
    picture_loaded = screen.page.evaluate(
        """async ([url, id]) => {
          const post = (more) => fetch(url + "api/trigger", { method: "POST", ...more });
          const headers = { "X-Flawbox": "page" };
          await Promise.allSettled([post({ mode: "no-cors" }), post({ headers })]);
          const image = Object.assign(new Image(), { src: `${url}api/results/${id}/picture` });
          return image.decode().then(() => true, () => false);
        }""",
        [bench.url, result.id],
    )
    assert not picture_loaded
    assert bench.api("state")["triggers"] == 1
    assert screen.page.frames[1].locator("#inspect").count() == 0
