"""Headless Chromium, which can reach nothing but loopback."""

import os
import shutil
from contextlib import contextmanager

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from support.operating import eventually

_SWITCHES = """--headless --no-sandbox --disable-gpu --disable-dev-shm-usage --no-first-run
    --disable-background-networking --disable-component-update --disable-default-apps
    --disable-sync --disable-domain-reliability --no-pings --no-proxy-server --hide-scrollbars"""


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def open(self, address):
        self.driver.get(address)

    def all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def one(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def text(self, selector="body"):
        """In one step, since the page may replace itself."""
        find = "return document.querySelector(arguments[0])?.innerText ?? ''"
        return self.driver.execute_script(find, selector)

    def click(self, label):
        named = f"(//a | //button)[normalize-space() = '{label}']"
        self.driver.find_element(By.XPATH, named).click()

    def follow(self, label):
        """Click, and wait for the page that this leads to."""
        self.driver.execute_script("window.left = true")
        self.click(label)
        arrived = "return !window.left && document.readyState === 'complete'"
        eventually(lambda: self.driver.execute_script(arrived), 20)

    def resize(self, width, height, scale=1):
        size = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)

    def prefer(self, scheme):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def complaints(self):
        """Since it was last asked: errors in scripts, and whatever the page's policy blocked."""
        logged = self.driver.get_log("browser")
        return [entry["message"] for entry in logged if entry["source"] != "network"]


@contextmanager
def chromium():
    program, driver_program = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver_program):
        pytest.skip("needs chromium and chromedriver")
    # Selenium would otherwise be free to look for a driver on the network.
    os.environ.update(SE_OFFLINE="true", SE_AVOID_STATS="true")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    for switch in [*_SWITCHES.split(), "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]:
        options.add_argument(switch)
    with webdriver.Chrome(options, webdriver.ChromeService(driver_program)) as driver:
        yield Browser(driver)
