"""Drives headless Chromium. WebDriver is JSON over HTTP, so this needs no client library."""

import http.client
import json
import re
import shutil
import subprocess

from serving import wait_until

RELEASE, ENTER, SHIFT, CONTROL, ESCAPE = "\ue000\ue007\ue008\ue009\ue00c"

FLAGS = [
    "--headless",
    "--no-sandbox",  # which root and most containers cannot have
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--disable-site-isolation-trials",  # these two save starting a process for every page
    "--disable-features=BackForwardCache,ProactivelySwapBrowsingInstance,RenderDocument",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=900,700",
]


class BrowserError(Exception):
    pass


class Browser:
    """Elements are named by CSS selectors. Of several, actions take the last."""

    def __init__(self, folder):
        driver = shutil.which("chromedriver")
        if not driver:
            raise BrowserError("chromedriver is not on the PATH")
        log = folder / "chromedriver.log"
        with log.open("wb") as out:
            self.process = subprocess.Popen([driver, "--port=0"], stdout=out, stderr=out)
        try:
            self.start(log)
        except BaseException:
            self.process.kill()
            self.process.wait()
            raise

    def start(self, log):
        def find_port():
            if self.process.poll() is not None:
                raise BrowserError(f"chromedriver ended: {log.read_text()[-300:]}")
            return re.search(r"successfully on port (\d+)", log.read_text())

        self.port, self.root = int(wait_until(find_port, log.read_text)[1]), "/session"
        wanted = {"goog:chromeOptions": {"args": FLAGS}, "goog:loggingPrefs": {"browser": "ALL"}}
        self.root += "/" + self.call("", capabilities={"alwaysMatch": wanted})["sessionId"]

    def close(self):
        try:
            self.call("", "DELETE")
        finally:
            self.process.terminate()
            self.process.wait()

    def call(self, path, method="POST", **body):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        try:
            connection.request(method, self.root + path, json.dumps(body))
            reply = connection.getresponse()
            value = json.load(reply)["value"]
        finally:
            connection.close()
        if reply.status != 200:
            raise BrowserError(value["message"])
        return value

    def devtools(self, command, **params):
        return self.call("/goog/cdp/execute", cmd=command, params=params)

    def open(self, url):
        self.call("/url", url=url)

    def run(self, script, *args):
        """Runs the body of an async function."""
        return self.call("/execute/sync", script=f"return (async () => {{{script}}})()", args=args)

    def console(self):
        """What the console has shown since the last call."""
        return [entry["message"] for entry in self.call("/se/log", type="browser")]

    def path_of(self, selector):
        (name,) = self.call("/elements", using="css selector", value=selector)[-1].values()
        return f"/element/{name}"

    def click(self, selector):
        self.call(self.path_of(selector) + "/click")

    def type(self, selector, keys):
        self.call(self.path_of(selector) + "/value", text=keys)

    def fill(self, selector, text):
        """Replaces the text as pasting would, which is much quicker than typing."""
        script = "const box = document.querySelector(arguments[0]); box.focus(); box.select();"
        self.run(script, selector)
        self.devtools("Input.insertText", text=text)

    def get(self, selector, name):
        return self.call(f"{self.path_of(selector)}/property/{name}", "GET")

    def texts(self, selector):
        """The text of each match that can be seen."""
        return self.run(
            "return [...document.querySelectorAll(arguments[0])]"
            ".filter((one) => one.checkVisibility()).map((one) => one.innerText)",
            selector,
        )

    def wait(self, selector, text=""):
        """Waits until a match that can be seen contains the text, and returns all that it says."""
        return wait_until(
            lambda: [found for found in self.texts(selector) if text in found],
            lambda: f"{text!r} in {selector}; the page says {self.texts('body')}",
        )[-1]
