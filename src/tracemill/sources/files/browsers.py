"""The browsers' processes on Windows, macOS and Linux, in lower case and without `.exe`."""

BROWSERS = {
    "Chrome": ("chrome", "google chrome", "google-chrome", "google-chrome-stable"),
    "Chromium": ("chromium", "chromium-browser"),
    "Edge": ("msedge", "microsoftedge", "microsoft edge", "microsoft-edge", "microsoft-edge-stable"),
    "Firefox": ("firefox", "firefox-bin", "firefox-esr", "firefox developer edition", "org.mozilla.firefox"),
    "Safari": ("safari",),
    "Brave": ("brave", "brave browser", "brave-browser"),
    "Opera": ("opera",),
    "Vivaldi": ("vivaldi", "vivaldi-stable"),
    "Internet Explorer": ("iexplore",),
}
