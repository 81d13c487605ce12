"""The migration of model format 1, which backpass 0.1.0 wrote, to format 2."""

from typing import Any

from backpass.model import blocks

_ONCE_MISSING = ("Na", "Nan", "Nat", "nat", "NAT", "Null", "N.a.", "<na>")  # to 0.1.0


def upgraded(old: Any) -> dict[str, Any]:
    """The features keep their order, so every weight stays as it is."""
    inputs, basic, piecewise, width = [], list[Any](), [], 0
    for n, column in enumerate(old["columns"]):
        if column["kind"] == "category":
            gaps = [(text, "") for text in _ONCE_MISSING if text not in column["levels"]]
            kept = {"name": column["name"], "levels": column["levels"], "respellings": gaps}
            inputs.append({"type": "category", **kept})
            basic.append({"type": "category", "column": n, "shares": column["shares"]})
            width += len(column["levels"])
            continue
        kept = {key: column[key] for key in ("name", "centre", "scale", "spelling")}
        kept |= {"extent": column["extent"] or None, "has_gaps": column["flagged"]}
        inputs.append(
            {"type": "number", "unit": {"number": "", "date": "days"}[column["kind"]], **kept}
        )
        basic.append({"type": "scale", "column": n, "clipped": column["clipped"]})
        if column["flagged"]:
            basic.append({"type": "gap", "column": n})
        if column["periods"]:
            basic.append({"type": "periodic", "column": n, "periods": column["periods"]})
        if len(column["knots"]) > 1:
            piecewise.append({"type": "piecewise", "column": n, "knots": column["knots"]})
        width += 1 + column["flagged"] + 2 * len(column["periods"])
    basic = [block for block in basic if block.get("shares", True)]
    basic = basic or [{"type": "category", "column": 0, "shares": [0.0]}]

    target, members = old["target"], old["members"]
    outputs = 1 if target["task"] == "classification" else members[0]["sizes"][-1]
    names = [target["name"]] if outputs == 1 else str(target["name"]).split(", ")
    if len(names) != outputs:
        names = [f"{target['name']}_{k + 1}" for k in range(min(outputs, 10**6))]
    task = {"type": target["task"], "names": names}
    if target["task"] == "regression":
        task |= {key: target[key] for key in ("centre", "scale", "flat")}
    else:
        task |= {"labels": target["classes"], "label_type": target["class_type"]}
    output = {"regression": "identity", "classification": "softmax"}.get(target["task"], "logistic")
    return {
        "encoding": {"inputs": inputs, "blocks": basic + piecewise},
        "task": task,
        "members": [{**member, "output": output} for member in members],
        "shares": [member["share"] for member in members],
        "blocks": [
            blocks.BENDING if m["sizes"][0] > max(width, 1) else blocks.BASIC for m in members
        ],
        "named": old["named"],
    }
