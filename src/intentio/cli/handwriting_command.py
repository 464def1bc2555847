"""`intentio handwriting fit` and `intentio handwriting predict`."""

from pathlib import Path
from typing import Annotated

import typer

from intentio.cli.options import Checkpoint, argument, group, option
from intentio.cli.terminal import reporting, show_result

_FIT_FILES = ("model.json", "summary.json", "training.png")
_ORDER_FILES = ("orders.json", "orders.png")


def fit(
    strokes: Annotated[Path, argument("STROKES", "Omniglot's strokes: a zip file or a folder.")],
    images: Annotated[Path, argument("IMAGES", "Its images, likewise.")],
    out: Annotated[Path, option("DIR", "Gets model.json, summary.json and training.png.")],
    alphabet: Annotated[str, option("NAME", "The alphabet's folder. Default: Latin.")] = "Latin",
    held_out: Annotated[
        float,
        option("X", "Drawers to test on: a count, or a share. Default: 0.2."),
    ] = 0.2,
    l2: Annotated[float, option("X", "Pulls the weights towards 0. Default: 0.1.")] = 0.1,
    max_edges: Annotated[int, option("N", "Samples larger skeletons. Default: 12.")] = 12,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Picks the drawers held out.")] = 0,
    checkpoint: Checkpoint = None,
) -> None:
    """Learn what a pen's moves cost, from recorded drawings."""
    with reporting() as warnings:
        from intentio import formats, report
        from intentio.domains import handwriting

        formats.check_destination(out, [strokes, images], _FIT_FILES)
        drawings = handwriting.read_omniglot(strokes, images, alphabet=alphabet)
        found = handwriting.fit(
            drawings,
            held_out=held_out,
            l2=l2,
            max_edges=max_edges,
            seed=seed,
            checkpoint=checkpoint,
        )
        settings = {"strokes": str(strokes), "images": str(images), "alphabet": alphabet}
        numbers = {"held_out": held_out, "l2": l2, "max_edges": max_edges, "seed": seed}
        summary = {**found.to_dict(), "settings": settings | numbers, "warnings": warnings}
        picture = formats.to_png(report.training_plot(found))
        formats.write_results(out, _FIT_FILES, found.model, summary, picture)
    show_result(found, out, _FIT_FILES, warnings)


def predict(
    image: Annotated[Path, argument("IMAGE", "A picture of one character.")],
    model: Annotated[
        Path | None, option("FILE", "A model.json from fit. Default: one fitted to Latin.")
    ] = None,
    out: Annotated[
        Path | None, option("DIR", "Gets orders.json and orders.png. Default: a-orders, for a.png.")
    ] = None,
    orders: Annotated[int, option("N", "How many to give. Default: 5.")] = 5,
) -> None:
    """Give the likeliest stroke orders of a character."""
    with reporting() as warnings:
        from intentio import formats, load, paths, report
        from intentio.domains import handwriting

        out = out or Path(f"{image.stem}-orders")
        formats.check_destination(out, filter(None, [image, model]), _ORDER_FILES)
        fitted = None if model is None else load(model, paths.CostFit)
        found = handwriting.predict(image, fitted, orders=orders)
        settings = {"image": str(image), "model": model and str(model)}
        summary = {"settings": settings, "warnings": warnings, **found.to_dict()}
        formats.write_results(out, _ORDER_FILES, summary, formats.to_png(report.stroke_plot(found)))
    show_result(found, out, _ORDER_FILES, warnings)


app = group("Learn how people draw characters, and predict stroke order.", fit, predict)
