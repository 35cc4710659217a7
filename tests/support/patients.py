"""Sites whose patients are named in a table."""

from tests.support.images import save, scan


def table_site(root, ids, header="image,label,patient"):
    """One image for each id. Neighbours share a label."""
    rows = [f'{n}.png,{("normal", "amd")[n // 2 % 2]},"{each}"' for n, each in enumerate(ids)]
    for number in range(len(ids)):
        save(root / f"{number}.png", scan(number))
    (root / "labels.csv").write_text("\n".join([header, *rows]), "utf-8")
    return root
