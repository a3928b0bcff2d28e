"""Calculates the cost of a model request."""

import contextlib

lazy import genai_prices

from app.config.settings import ModelSettings
from app.models.model import Reply


def calculate_cost(reply: Reply, model_settings: ModelSettings, name: str, *, cloud: bool) -> float | None:
    """Return the cost in US dollars, or None if the price is unknown.

    Blocking for a cloud model with no configured `price`: it loads the price list that ships with
    `genai_prices`, without a network request.
    """
    usage = reply.usage
    if price := model_settings.price:
        discount = 0 if price.cached is None else (price.input - price.cached) * reply.cache_read_tokens
        return (usage.input_tokens * price.input + usage.output_tokens * price.output - discount) / 1_000_000
    if not cloud:
        return 0
    token_usage = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=reply.cache_read_tokens,
        cache_write_tokens=reply.cache_write_tokens,
    )
    with contextlib.suppress(LookupError, ValueError):
        return float(
            genai_prices.calc_price(
                token_usage, name.removeprefix("models/"), provider_api_url=str(model_settings.url)
            ).total_price
        )
    return None
