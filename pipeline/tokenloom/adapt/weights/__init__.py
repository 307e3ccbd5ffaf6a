"""Give a model's weights and configs a changed vocabulary. torch is imported only when called."""

from tokenloom.adapt.weights.matching import verify_model
from tokenloom.adapt.weights.plan import ModelPlan, plan_model, protected_ids
from tokenloom.adapt.weights.rows import write_rows
from tokenloom.adapt.weights.write import WrittenModel, write_model

__all__ = [
    "ModelPlan",
    "WrittenModel",
    "plan_model",
    "protected_ids",
    "verify_model",
    "write_model",
    "write_rows",
]
