"""The live page of `backpass play`.

It trains the lab's `Experiment` on one of the `datasets`, and keeps the run as a `recording`.
Any epoch of that becomes a `scene`, `captions` and `downloads`; none of these needs a browser.
`controls`, `plots` and `display` are the Bokeh parts, which `page` ties together for one browser
tab of the `server`.
"""
