"""Tiles and graphs. None can be made without a title, a description and a unit."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase

from grafana_foundation_sdk.builders import common, dashboard, heatmap, stat, table, timeseries
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.models import common as options
from grafana_foundation_sdk.models.dashboard import DynamicConfigValue, FieldColorModeId, Panel, ValueMapping

from . import colours
from .queries import WINDOW, Target

AnyPanel = Builder[Panel]

# Grafana shows this text after a failed query too, so it must not read as good news.
NOTHING = "Nothing to show"


def fill(
    panel: stat.Panel | timeseries.Panel | table.Panel | heatmap.Panel,
    title: str,
    description: str,
    unit: str,
    targets: Sequence[Target],
) -> None:
    source = targets[0].build().datasource
    assert source
    panel.title(title).description(description.replace("$window", WINDOW)).unit(unit).datasource(source).no_value(
        NOTHING
    )
    for name, target in zip(ascii_uppercase, targets, strict=False):
        panel.with_target(target.ref_id(name))


def tile(
    title: str,
    description: str,
    unit: str,
    *targets: Target,
    width: int = 4,
    levels: Sequence[tuple[float, str]] = (),
    words: Sequence[ValueMapping] = (),
) -> stat.Panel:
    """Its queries must always have a value, so that "No answer" means just that."""
    panel = (
        stat.Panel()
        .span(width)
        .height(3)
        .graph_mode(options.BigValueGraphMode.NONE)
        .justify_mode(options.BigValueJustifyMode.CENTER)
        .wide_layout(False)
        .text(common.VizTextDisplayOptions().title_size(13).value_size(26))
        .reduce_options(common.ReduceDataOptions().calcs(["last"]))
        .color_scheme(dashboard.FieldColor().mode(FieldColorModeId.THRESHOLDS))
        .thresholds(colours.rising(*levels))
        .mappings([*words, colours.if_missing("No answer", colours.DOUBTFUL, "null")])
    )
    fill(panel, title, description, unit, targets)
    return panel.no_value("No answer")


def calls_tile(description: str, target: Target, width: int = 4) -> stat.Panel:
    none = colours.worded(0, "None", colours.DOUBTFUL)
    return tile("Calls", description, "locale", target, width=width, words=[none])


def named(panel: stat.Panel) -> stat.Panel:
    """Shows the labels of its one series above the value."""
    each_row = common.ReduceDataOptions().values(True).calcs([])
    return panel.reduce_options(each_row).text_mode(options.BigValueTextMode.VALUE_AND_NAME)


def graph(
    title: str, description: str, unit: str, *targets: Target, width: int = 8, series: Mapping[str, str] | None = None
) -> timeseries.Panel:
    """`series` gives colours by name."""
    legend = common.VizLegendOptions().show_legend(True).placement(options.LegendPlacement.BOTTOM)
    panel = (
        timeseries.Panel()
        .span(width)
        .height(7)
        .axis_soft_min(0)
        .interval("15s")
        .max_data_points(40)
        .line_width(2)
        # Traffic comes in bursts, and a lone value has no line.
        .show_points(options.VisibilityMode.ALWAYS)
        .point_size(4)
        .color_scheme(dashboard.FieldColor().mode(FieldColorModeId.PALETTE_CLASSIC))
        .legend(legend.display_mode(options.LegendDisplayMode.LIST))
        .tooltip(common.VizTooltipOptions().mode(options.TooltipDisplayMode.MULTI).sort(options.SortOrder.DESCENDING))
    )
    fill(panel, title, description, unit, targets)
    for name, colour in (series or {}).items():
        in_words = [DynamicConfigValue("displayName", name.replace("_", " "))] if "_" in name else []
        panel.override_by_name(name, [DynamicConfigValue("color", colours.fixed(colour)), *in_words])
    return panel


def durations(title: str, description: str, target: Target, width: int = 8) -> timeseries.Panel:
    """On a logarithmic scale, so that one call that hung does not flatten the rest."""
    panel = graph(title, description, "ms", target, width=width)
    return panel.scale_distribution(common.ScaleDistributionConfig().type(options.ScaleDistribution.LOG).log(10))


def bars(
    title: str, description: str, *targets: Target, width: int = 8, series: Mapping[str, str] | None = None
) -> timeseries.Panel:
    return (
        graph(title, description, "locale", *targets, width=width, series=series)
        # A large area of red or green would read as a verdict.
        .color_scheme(dashboard.FieldColor().mode(FieldColorModeId.SHADES).fixed_color(colours.NEUTRAL))
        .draw_style(options.GraphDrawStyle.BARS)
        .bar_alignment(options.BarAlignment.CENTER)  # Half of the newest bar is in view, however young its step is.
        .show_points(options.VisibilityMode.NEVER)
        .line_width(0)
        .decimals(0)
        .fill_opacity(85)
        .stacking(common.StackingConfig().mode(options.StackingMode.NORMAL))
    )


def buckets(title: str, description: str, unit: str, target: Target, *, width: int) -> heatmap.Panel:
    panel = (
        heatmap.Panel()
        .span(width)
        .height(8)
        .interval("15s")
        .max_data_points(60)
        .calculate(False)
        .color(heatmap.HeatmapColorOptions().scheme("Blues").steps(64))
        .rows_frame(heatmap.RowsHeatmapOptions().layout(options.HeatmapCellLayout.LE))
        .y_axis(heatmap.YAxisConfig().unit(unit))
    )
    fill(panel, title, description, "short", [target])
    return panel
