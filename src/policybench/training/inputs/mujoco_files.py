"""Finds the files that a MuJoCo model is made from: its includes, meshes, textures and so on."""

import itertools
import re
from pathlib import Path

# MuJoCo accepts some XML that Python's parsers refuse, so attributes are found by their pattern.
_FILE_ATTRIBUTE = re.compile(r"""\bfile\w*\s*=\s*(["'])(.*?)\1""")
_FOLDER_ATTRIBUTE = re.compile(r"""\b(?:asset|mesh|texture)dir\s*=\s*(["'])(.*?)\1""")
_MODEL_SUFFIXES = (".xml", ".mjcf", ".urdf")


def files_of_model(path: Path) -> set[Path]:
    return {path, *files_named_in(_text_of(path), path.parent)}


def files_named_in(xml: str, folder: Path) -> set[Path]:
    """Every existing file that a name in the model can mean, by any of MuJoCo's rules."""
    found: set[Path] = set()
    names: set[str] = set()
    bases, asset_folders, texts = {folder}, {""}, [xml]
    while texts:
        text = texts.pop()
        asset_folders.update(name for _quote, name in _FOLDER_ATTRIBUTE.findall(text))
        for _quote, name in _FILE_ATTRIBUTE.findall(text):
            names |= {name, Path(name).name}  # the option `strippath` drops the folders
        places = itertools.product(bases, asset_folders, names)
        new = {file for parts in places if (file := Path(*parts)).is_file()} - found
        found |= new
        for file in new:
            if file.suffix.lower() in _MODEL_SUFFIXES or f'include file="{file.name}"' in text:
                bases.add(file.parent)
                texts.append(_text_of(file))
    return found


def _text_of(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
