"""An install may leave out the packages that only training and explaining need."""

# These are the names that the packages are imported under.
_TRAINING_PACKAGES = {"torch", "lightning", "entmax", "fasttext"}


def missing_for_training(error: ModuleNotFoundError) -> str | None:
    """What to tell the user, if `error` is about one of those packages."""
    package = (error.name or "").partition(".")[0]
    if package not in _TRAINING_PACKAGES:
        return None
    return (
        f'this needs the package "{package}", which an install for predicting leaves out: '
        "run `pip install .` in your copy of mhan"
    )
