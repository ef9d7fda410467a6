"""Take an encoder from the Hugging Face Hub or from a folder. None of its own code is run."""

from dataclasses import replace

from mhan.config.schema import DEFAULT_REVISION, DEFAULT_TRANSFORMER, TransformerSettings
from mhan.errors import MhanError, import_extra
from mhan.scorers.transformer.passages import Cutter
from mhan.scorers.transformer.pretrained import Transformer
from mhan.system import arrays

_DEFAULT_IN_CACHE = ("transformers", f"encoder-{DEFAULT_REVISION}")


def fetch(settings: TransformerSettings) -> Transformer:
    """The encoder that the settings name, in the form that a model keeps."""
    import_extra("transformers", "transformer")
    # These import torch, which planning does without.
    from mhan.scorers.transformer.converting import convert
    from mhan.scorers.transformer.module import first_line, quiet_transformers
    from mhan.scorers.transformer.recipe import Files, Recipe, read_recipe

    try:
        if settings.name != DEFAULT_TRANSFORMER or settings.revision:
            with quiet_transformers():
                recipe = read_recipe(files := Files(settings.name, settings.revision))
            transformer = convert(files, recipe)
        else:
            # It is pinned, so what its files say is known even where they cannot be reached.
            recipe = Recipe(pooling="first")
            if cached := arrays.read_cached(*_DEFAULT_IN_CACHE):
                transformer = Transformer.from_arrays(cached)
            else:
                transformer = convert(Files(settings.name, DEFAULT_REVISION), recipe)
                arrays.write_cached(*_DEFAULT_IN_CACHE, transformer.arrays())
    except MhanError:
        raise
    except Exception as error:  # The libraries have many kinds, which change with their versions.
        raise MhanError(
            f'model.transformer.name: "{settings.name}" cannot be used ({first_line(error)}); give a text '
            "encoder that `transformers` knows, as owner/name on the Hugging Face Hub or as a complete folder"
        ) from None
    if prefix := recipe.prompt if settings.prefix is None else settings.prefix:
        tokens = Cutter(replace(transformer, prefix=prefix)).prefix_tokens()
        return replace(transformer, prefix=prefix, unpooled_tokens=0 if recipe.pools_prompt else tokens)
    return transformer
