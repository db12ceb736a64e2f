"""What each report for people says when its figures come from the default target."""

MADE_UP = "The target default is a made-up NPU, so its figures only rank changes. Set your own."
