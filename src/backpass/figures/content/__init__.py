"""What the pictures hold, as arrays. Matplotlib and the playground's Bokeh plots both draw them."""
