"""The templates, and what they may call."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..bandit.kinds import KINDS, SETTINGS
from ..bandit.policies import POLICIES
from ..clock import to_text
from ..service.activity.entries import as_json
from ..service.experiments.state import Experiment
from . import assets
from .display import creatives, figures
from .display.readout import arm_status
from .forms.complaints import LABELS
from .forms.metrics import KIND_LABELS, NEW_ROWS
from .script.features import PAGE_FEATURES

# What a redirect may ask to have announced. A link cannot put its own words on a page.
NOTICES = {
    "created": "The experiment is ready.",
    "deleted": "The experiment was deleted.",
    "saved": "Saved.",
    "added": "The arm was added.",
    "active": "The arm is active again.",
    "scheduled": "The arm is resumed, and will be shown once its schedule starts.",
    "ended": "The arm is resumed, but is not shown, since its schedule has ended.",
    "default": "The choice of arm is saved.",
    "paused": "The arm is paused. Its results are kept.",
    "retired": "The arm is retired. Its results are kept.",
    "running": "The experiment is running again.",
    "stopped": "The experiment is stopped. You can resume it at any time.",
    "concluded": "The experiment has concluded. You can reopen it at any time.",
    "arm-deleted": "The arm was deleted.",
    "revoked": "The key was revoked.",
}


def home(experiment: Experiment) -> str:
    return f"/dashboard/experiments/{experiment.name}"


templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
templates.globals |= {
    "asset": assets.address,
    "map_styles_id": assets.map_styles_id,
    "home": home,
    "arm_status": arm_status,
    "LABELS": LABELS,
    "KINDS": {name: (kind.words.goal, kind.words.hint) for name, kind in KINDS.items()},
    "METRIC_KINDS": {name: KIND_LABELS.get(name, kind.words.goal) for name, kind in KINDS.items()},
    "SETTINGS": {
        name: (setting.hint, [kind.name for kind in KINDS.values() if name in kind.settings()])
        for name, setting in SETTINGS.items()
    },
    "POLICIES": {name: policy.about for name, policy in POLICIES.items()},
    "PAGE_FEATURES": PAGE_FEATURES,
    "NEW_METRICS": NEW_ROWS,
    "NOTICES": NOTICES,
}
templates.filters |= {
    "amount": figures.amount,
    "chance": figures.chance,
    "count": figures.count,
    "counted": figures.counted,
    "span": figures.span,
    "time": to_text,
    "json": as_json,
    "options": creatives.options,
    "words": creatives.words,
}
