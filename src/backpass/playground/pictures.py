"""The page's views at one epoch, as figures to download."""

import io
import zipfile

from backpass import figures
from backpass.figures import style
from backpass.figures.content.curves import log_plot
from backpass.network import Network
from backpass.playground.curves import LOOKS, learning_curves
from backpass.playground.recording import AnyRun, Recording
from backpass.playground.scene import Scene


def figures_zip(recording: Recording, epoch: int, pinned: AnyRun | None = None) -> bytes:
    """A zip of each view, as PNG and as SVG."""
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, figure in views(recording, epoch, pinned).items():
            archive.writestr(f"{name}.png", figures.render(figure, "png"))
            archive.writestr(f"{name}.svg", figures.render(figure, "svg"))
    return packed.getvalue()


def views(recording: Recording, epoch: int, pinned: AnyRun | None) -> dict[str, figures.Figure]:
    scene, network = Scene(recording.experiment), recording.networks[epoch]
    drawn = {
        "regions": _regions(scene, network),
        "units": figures.unit_pictures(scene.unit_images(network)[1:]),
        "network": figures.network_diagram(network, scene.dataset.inputs, scene.output_names),
        "curves": _curves(recording, epoch, pinned),
    }
    for figure in drawn.values():
        figure.axes[0].set_title(f"Epoch {epoch:,} of {recording.last:,}", loc="left", size=10)
    return drawn


def _regions(scene: Scene, network: Network) -> figures.Figure:
    figure = figures.painted_plane(
        *scene.regions(network), scene.plane, scene.axis_names, scene.points, scene.key
    )
    axes = figure.axes[0]
    for axis, ticks in zip((axes.xaxis, axes.yaxis), scene.ticks, strict=True):
        axis.set_ticks([*ticks], [*ticks.values()])
    axes.yaxis.set_visible(scene.has_y_axis)
    return figure


def _curves(recording: Recording, epoch: int, pinned: AnyRun | None) -> figures.Figure:
    labels, losses, norms = learning_curves(recording, pinned)
    theta = recording.experiment.settings.theta
    figure, marks = style.new_figure((style.WIDE[0], 3.9)), {}
    panels = ("criterion J", losses, None), ("gradient norm ‖∇J‖", norms, theta)
    for axes, (name, curves, threshold) in zip(figure.subplots(1, 2), panels, strict=True):
        thinned, x_axis, y_axis = log_plot([curves[role] for role in labels], threshold, 500)
        for depth, (role, (x, y)) in enumerate(zip(labels, thinned, strict=True)):
            colour, width, dashed = LOOKS[role]
            look = {"color": colour, "lw": 0.7 * width, "ls": "dashed" if dashed else "solid"}
            (marks[labels[role]],) = axes.plot(x, y, zorder=3 - depth / 10, **look)
        if threshold:
            marks[f"θ = {theta:g}"] = axes.axhline(theta, color=style.INK, lw=1, ls="dotted")
        marks[f"epoch {epoch:,}"] = axes.axvline(max(epoch, 1), color=style.INK, lw=1.2, zorder=4)
        axes.set(xscale="log", yscale="log", xlim=x_axis[:2], ylim=y_axis[:2])
        axes.set_xticks([*x_axis.ticks], [*x_axis.ticks.values()])
        axes.set_yticks([*y_axis.ticks], [*y_axis.ticks.values()])
        axes.minorticks_off()
        axes.grid(color=style.GRID, linewidth=0.7)
        style.label_axes(axes, "epoch", name)
    style.add_legend(figure, marks.values(), [*marks])
    return figure
