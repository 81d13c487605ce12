"""The hook through which a notebook shows an object."""


class Displayed:
    """A notebook shows a subclass as `figures.notebook` draws it."""

    def _repr_html_(self) -> str:
        # The only import that runs up the layers. It waits until here, as Matplotlib is slow.
        from backpass.figures import notebook

        return notebook.html(self)
