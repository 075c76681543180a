"""A type checker for jaxtyping's import hook that checks the annotated arrays' shapes and dtypes, and nothing else.

NumPy's arrays may stand for JAX's. Other types are mypy's job, and bad input must reach the product's own checks.
"""

import inspect
from functools import wraps
from typing import Any, get_args, get_origin

from jaxtyping import AbstractArray


def _predicate(annotation):
    if get_origin(annotation) is tuple and ... not in get_args(annotation):
        parts = [_predicate(part) or (lambda _: True) for part in get_args(annotation)]
        return lambda value: all(part(x) for part, x in zip(parts, value, strict=True))
    options = get_args(annotation) if "Union" in repr(get_origin(annotation)) else (annotation,)
    arrays = [x.dtype[Any, x.dim_str] for x in options if inspect.isclass(x) and issubclass(x, AbstractArray)]
    if not arrays or len(arrays) + (type(None) in options) < len(options):
        return None
    return lambda value: isinstance(value, arrays[0]) or (value is None and type(None) in options)


def checked(function):
    signature = inspect.signature(function)
    annotations = {name: x.annotation for name, x in signature.parameters.items()}
    predicates = {name: predicate for name, x in annotations.items() if (predicate := _predicate(x))}
    returned = _predicate(signature.return_annotation)
    if not (predicates or returned):
        return function

    @wraps(function)
    def wrapper(*args, **kwargs):
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            if name in predicates and not predicates[name](value):
                raise TypeError(f"{name} is not {annotations[name]}")
        result = function(*args, **kwargs)
        if returned and not returned(result):
            raise TypeError(f"the result is not {signature.return_annotation}")
        return result

    return wrapper
