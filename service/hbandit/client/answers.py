"""The answers of the service. `make answers` writes this file from contract/, so edit that."""

from typing import Any, Literal, NotRequired, TypedDict


class Allocation(TypedDict):
    decision_id: str
    weights: dict[str, float]


class ArmEstimate(TypedDict):
    mean: float
    standard_error: float


class ArmMetricView(TypedDict):
    arm: str
    mean: float


class ArmObject(TypedDict):
    id: str | int
    features: NotRequired[list[float] | dict[str, str | bool | float | list[float] | list[str]] | None]


class CatalogueChanges(TypedDict):
    version: int
    checksum: int
    through: int
    arms: dict[str, str | None]


class CataloguePage(TypedDict):
    arms: list[ArmObject]
    size: int
    next: str | None


class CatalogueSize(TypedDict):
    size: int


class ChangeView(TypedDict):
    at: str
    kind: Literal["correction", "guardrail", "import", "patch"]
    detail: dict[str, Any]


class ChoiceView(TypedDict):
    arm: str
    probability: float


class ColumnReading(TypedDict):
    name: str
    read_as: str | None
    type: str | None
    example: str | None


class Corrected(TypedDict):
    corrected: int
    relearned: NotRequired[bool]


class Counts(TypedDict):
    decisions: int
    observations: int


class DecisionReceipt(TypedDict):
    status: Literal["dropped", "duplicate", "recorded"]


class DifferenceView(TypedDict):
    difference: float
    interval: list[float] | None


class EncodedArray(TypedDict):
    dtype: str
    shape: list[int]
    data: str


class ErrorDetail(TypedDict):
    code: str
    message: str


class ErrorResponse(TypedDict):
    error: ErrorDetail


class EstimateView(TypedDict):
    estimator: Literal["doubly_robust", "ips", "snips"]
    value: float
    interval: list[float] | None


class FeatureView(TypedDict):
    feature: str
    importance: float


class FeedbackRules(TypedDict):
    window_seconds: NotRequired[float]
    default_payoff: NotRequired[float | Literal["auto"] | None]
    aggregate: NotRequired[Literal["auto", "first", "sum"]]
    revise_seconds: NotRequired[float]


class FeedbackRulesView(TypedDict):
    window_seconds: float
    default_payoff: float | Literal["auto"] | None
    aggregate: Literal["auto", "first", "sum"]
    revise_seconds: float


class FiguresView(TypedDict):
    periods: int
    mean: float | None
    volatility: float | None
    turnover: float | None
    max_drawdown: float | None
    cvar: float | None


class FlagFailure(TypedDict):
    key: str
    errorCode: Literal["FLAG_NOT_FOUND", "GENERAL", "INVALID_CONTEXT", "PARSE_ERROR", "TARGETING_KEY_MISSING"]
    errorDetails: str


class FlagMetadata(TypedDict):
    decision_id: str
    probability: float
    group: Literal["control", "policy"]


class FlagValue(TypedDict):
    key: str
    value: str | bool | int | float
    variant: str
    reason: Literal["SPLIT"]
    metadata: FlagMetadata


class GapView(TypedDict):
    value: float
    interval: list[float] | None
    withheld: (
        Literal[
            "adjusted", "few_observations", "heavy_tail", "no_probabilities", "poor_overlap", "rare_payoffs"
        ]
        | Literal["never_compared", "offers_vary", "reversed"]
        | None
    )


class GuardrailRule(TypedDict):
    metric: NotRequired[str]
    goal: NotRequired[Literal["maximize", "minimize"] | None]
    tolerance: NotRequired[float]


class GuardrailRuleView(TypedDict):
    metric: str
    goal: Literal["maximize", "minimize"] | None
    tolerance: float


class ImportWarning(TypedDict):
    code: str
    message: str


class LiftView(TypedDict):
    value: float
    interval: list[float] | None
    uniform_mean: float


class ProblemDocument(TypedDict):
    type: str
    title: str
    status: int
    code: str
    detail: str


class PublishedControl(TypedDict):
    arm: str | list[str] | None
    share: float


class PublishedModel(TypedDict):
    format: int
    arrays: dict[str, EncodedArray]


class RankedAction(TypedDict):
    id: str
    probability: float


class Ranking(TypedDict):
    ranking: list[RankedAction]
    eventId: str
    rewardActionId: str


class Reason(TypedDict):
    feature: str
    effect: float


class Receipt(TypedDict):
    status: Literal["duplicate", "late", "pending", "recorded", "revised", "unattributed"]
    decision_id: NotRequired[str]


class Remedy(TypedDict):
    when: str
    change: dict[str, Any]


class RuleResult(TypedDict):
    rule: dict[str, Any]
    value: float | None
    holds: bool
    price: float | None


class ScorerView(TypedDict):
    format: int
    scorer: str
    experiment_id: int
    policy: Literal["auto", "uniform"]
    goal: Literal["maximize", "minimize"]
    dimension: int | None
    seed: int | None
    control: PublishedControl | None
    arms: list[str | ArmObject | int] | None
    catalogue: CatalogueChanges | None
    model: PublishedModel | None
    rules: list[dict[str, Any]]
    guidance: PublishedModel | None


class Selection(TypedDict):
    decision_id: str
    arm: str
    probability: float
    choices: list[ChoiceView]
    probabilities: NotRequired[dict[str, float]]
    estimates: NotRequired[dict[str, ArmEstimate]]
    reasons: NotRequired[list[Reason]]
    group: NotRequired[Literal["control", "policy"]]
    reused: NotRequired[bool]
    broke: NotRequired[list[int]]


class SilenceView(TypedDict):
    share: float | None
    counted_as: float | None
    due_seconds: float


class SlotView(TypedDict):
    slot: int
    effect: float


class StateView(TypedDict):
    policy: dict[str, Any]
    observations: int
    state: dict[str, Any]


class StoredAllocation(TypedDict):
    weights: dict[str, float]
    holdings: dict[str, float]
    frozen: NotRequired[list[str]]
    payoffs: dict[str, float] | None


class StoredChoice(TypedDict):
    slot: int
    arm: str
    probability: float
    status: Literal["defaulted", "expired", "inactive", "observed", "pending", "void"]
    payoff: float | None
    metrics: dict[str, float]
    observation_number: int | None


class StoredFeedback(TypedDict):
    arm: str
    payoff: float
    metrics: dict[str, float]
    feedback_id: str | None
    status: Literal["late", "recorded"]
    received_at: str


class VersusControlView(TypedDict):
    difference: float
    interval: list[float] | None
    relative: float | None
    relative_interval: list[float] | None
    verdict: Literal["better", "worse"] | None
    per: Literal["decision", "unit"]


class VoidPreview(TypedDict):
    corrected: int
    observations: int
    mean: float | None
    arms: dict[str, int]


class WarningView(TypedDict):
    code: str
    message: str
    remedies: list[Remedy]


class AllocationView(TypedDict):
    periods: int
    mean: float | None
    volatility: float | None
    turnover: float | None
    max_drawdown: float | None
    cvar: float | None
    equal_weights: FiguresView | None
    versus_equal_weights: DifferenceView | None


class ArmResult(TypedDict):
    arm: str
    observations: int
    share: float
    mean: float | None
    raw_mean: float | None
    robust_mean: float | None
    interval: list[float] | None
    withheld: (
        Literal[
            "adjusted", "few_observations", "heavy_tail", "no_probabilities", "poor_overlap", "rare_payoffs"
        ]
        | None
    )
    gap: GapView | None


class ChangePage(TypedDict):
    changes: list[ChangeView]
    next: str | None


class Control(TypedDict):
    arm: NotRequired[str | bool | int | float | list[str | bool | int | float] | None]
    share: NotRequired[float]
    guardrails: NotRequired[list[GuardrailRule]]


class ControlView(TypedDict):
    arm: str | bool | int | float | list[str | bool | int | float] | None
    share: float
    guardrails: list[GuardrailRuleView]


class DecisionView(TypedDict):
    decision_id: str
    arm: str
    probability: float
    choices: list[StoredChoice]
    offered: list[str | ArmObject | int]
    context: dict[str, Any]
    scores: dict[str, float] | None
    pins: NotRequired[dict[str, str] | None]
    excluded: NotRequired[list[str] | None]
    broke: NotRequired[list[int] | None]
    estimates: NotRequired[dict[str, ArmEstimate] | None]
    reasons: NotRequired[list[Reason] | None]
    unit: str | None
    group: Literal["control", "policy"] | None
    control_share: float | None
    scorer: str | None
    allocation: StoredAllocation | None
    active: bool
    closed: bool
    decided_at: str
    closes_at: str
    feedback: list[StoredFeedback]


class EvaluationView(TypedDict):
    estimates: list[EstimateView]
    effective_sample_size: float
    observations: int
    logged_mean: float
    slots: int
    assumption: str | None
    interval_kind: Literal["asymptotic_fixed_sample"]
    interval_level: float
    warnings: list[WarningView]


class ExperimentView(TypedDict):
    name: str
    policy: dict[str, Any]
    goal: Literal["maximize", "minimize"]
    arms: list[str | ArmObject | int] | None
    dimension: int | None
    feedback: FeedbackRulesView
    control: ControlView | None
    metric_goals: dict[str, Literal["maximize", "minimize"]]
    sticky_seconds: float
    local: bool
    rules: list[dict[str, Any]]
    seed: int | None
    status: Literal["frozen", "running"]
    created_at: str
    counts: Counts
    rebuilding: bool
    corrected_through: str | None


class FailedItem(TypedDict):
    error: ProblemDocument


class FeedbackResults(TypedDict):
    results: list[Receipt | FailedItem]


class ImportReport(TypedDict):
    imported: int
    duplicates: int
    skipped: NotRequired[int]
    warnings: NotRequired[list[ImportWarning]]
    checked: NotRequired[int]
    columns: NotRequired[list[ColumnReading]]


class MetricView(TypedDict):
    metric: str
    goal: Literal["maximize", "minimize"] | None
    arms: list[ArmMetricView]
    versus_control: VersusControlView | None


class ResultsView(TypedDict):
    observations: int
    mean: float | None
    arms: list[ArmResult]
    leader: str | None
    winner: str | None
    weighted: bool
    interval_kind: Literal["asymptotic_confidence_sequence"]
    interval_level: float
    lift: LiftView | None
    versus_control: VersusControlView | None
    metrics: list[MetricView]
    features: list[FeatureView]
    slots: list[SlotView]
    allocation: AllocationView | None
    tail_index: float | None
    suggested_parameters: dict[str, dict[str, int | float]]
    silence: SilenceView
    rules: list[RuleResult]
    warnings: list[WarningView]


class SelectResults(TypedDict):
    results: list[Selection | FailedItem]


class DecisionResults(TypedDict):
    results: list[DecisionReceipt | FailedItem]


class ExperimentPage(TypedDict):
    experiments: list[ExperimentView]
    next: str | None
