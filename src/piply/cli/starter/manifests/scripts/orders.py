"""The functions of extract_flow. What one returns, the tasks after it find in `context`."""

from typing import Any


def extract(day: str, context: dict[str, Any]) -> list[dict[str, Any]]:
    count = context["params"]["orders"]
    print(f"Extracting {count} orders for {day}")
    return [{"id": number, "amount": 10 * number} for number in range(1, count + 1)]


def total(context: dict[str, Any]) -> dict[str, int]:
    orders = context["extract"]
    return {"orders": len(orders), "amount": sum(order["amount"] for order in orders)}
