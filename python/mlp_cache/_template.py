"""What a chat template can be asked for."""

from ._errors import MlpCacheError


def template_options(template: object, thinking: bool) -> dict[str, bool]:
    """The keywords for `apply_chat_template`. A model may have one template, or several by name."""
    if template is None:
        raise MlpCacheError("the model has no chat template; give raw, for running text")
    if "enable_thinking" in str(template):
        return {"enable_thinking": thinking}
    if thinking:
        raise MlpCacheError("the model's chat template has no thinking mode; leave thinking out")
    return {}
