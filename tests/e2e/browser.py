"""Debian's Chromium, headless, with its console and its requests logged."""

from selenium import webdriver
from selenium.webdriver.chrome.service import Service


def open_browser():
    options = webdriver.ChromeOptions()
    # Chromium's sandbox refuses to run as root, as CI does, and containers have a small /dev/shm.
    for flag in ("headless=new", "no-sandbox", "disable-dev-shm-usage", "disable-gpu", "disable-component-update"):
        options.add_argument(f"--{flag}")
    options.add_argument("--window-size=1280,1100")
    # No name resolves, so the browser reaches nothing. An attempt by the page is still logged.
    options.add_argument("--no-proxy-server")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    return webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options)
