"""Opening a model of any kind."""

from typing import Annotated, Any

from tabtrust.errors import InputError
from tabtrust.fairness.calibration import repair
from tabtrust.files import FilePath, paths_among
from tabtrust.io.archive import kind_of
from tabtrust.options import Doc, public
from tabtrust.rights.minimising import scheme
from tabtrust.rights.scorecard import card
from tabtrust.rights.scorecard.model import Scorecard, load_card, load_scorecard
from tabtrust.synthesis.linked import model as linked
from tabtrust.synthesis.model import SyntheticModel, load_synthetic

Fitted = repair.Repair | card.Card | scheme.Scheme


@public
def load_model(
    path: Annotated[FilePath, Doc("A synthesizer, a repair, a scorecard or a minimiser.")],
) -> SyntheticModel | linked.LinkedModel | Scorecard | Fitted:
    """Read any model file that tabtrust wrote.

    Example:
        >>> people = tabtrust.adult().head(2000).select("education", "occupation", "income")
        >>> people = people.with_row_index("id")
        >>> model = tabtrust.train(people, label="income", positive=">50K", id="id").model
        >>> model.save("scorecard.model")
        >>> tabtrust.load_model("scorecard.model").fingerprint == model.fingerprint
        True
    """
    match kind_of(path):
        case repair.KIND:
            return repair.load_repair(path)
        case card.KIND:
            return load_scorecard(path)
        case linked.KIND:
            return linked.load_linked(path)
        case scheme.KIND:
            return scheme.load_scheme(path)
    return load_synthetic(path)


def fitted_in(model: Any) -> Fitted:
    """What `apply` can use, from a file, a job's result or the model itself."""
    if paths_among(model):
        fitted = load_card(model) if kind_of(model) == card.KIND else load_model(model)
    else:
        fitted = getattr(own := getattr(model, "model", model), "card", own)
    if not isinstance(fitted, Fitted):
        raise InputError(
            "`apply` takes a model made by calibrate, train or minimize. For synthetic rows, "
            "use `sample`."
        )
    return fitted
