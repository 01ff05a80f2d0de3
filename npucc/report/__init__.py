"""What a build costs: one data model, and its text, JSON, Markdown and HTML views."""

from typing import Literal

Format = Literal["text", "json", "markdown", "html"]
