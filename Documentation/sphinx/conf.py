# SPDX-License-Identifier: MIT
"""Sphinx's settings. `make docs` supplies the version."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

project = "kgo"
author = "the kgo project"
extensions = ["api", "man"]
highlight_language = "none"
smartquotes = False

# Not every type in a prototype has an entry to link to.
nitpick_ignore_regex = [("c:identifier", ".*")]

html_show_copyright = False
html_theme_options = {"page_width": "1100px", "show_powered_by": False}

# api.py adds those of section 3.
man_pages = [
    ("tool", "kgo", "run programs on kgo, and inspect them", "", 1),
    ("man/kgo-vm", "kgo-vm", "run a program in a guest that has the kgo module loaded", "", 1),
]
