"""The live page of `backpass play`.

It trains the lab's `Experiment` on one of the `datasets` or `uploads`, and keeps the run as a
`recording`. Any epoch of that becomes a `scene`, `curves`, `captions`, `pictures` and `downloads`;
none of these needs a browser. `controls`, `questions`, `plots`, `display` and `player` are the
Bokeh parts, which `page` ties together for one browser tab of the `server`.
"""
