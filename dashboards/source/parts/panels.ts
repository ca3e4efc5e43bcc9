// The look of each kind of panel, so that a dashboard states only what it shows.
import * as bargauge from '@grafana/grafana-foundation-sdk/bargauge';
import * as common from '@grafana/grafana-foundation-sdk/common';
import {
  FieldColorBuilder,
  FieldColorModeId,
  ThresholdsConfigBuilder,
  ThresholdsMode,
} from '@grafana/grafana-foundation-sdk/dashboard';
import { DataqueryBuilder } from '@grafana/grafana-foundation-sdk/prometheus';
import * as statPanel from '@grafana/grafana-foundation-sdk/stat';
import * as timeseries from '@grafana/grafana-foundation-sdk/timeseries';
import { sampleStep, step } from './queries';
import { datasource } from './variables';

/** A base colour, then the value at which each further colour starts. */
export function colours(base: string, ...steps: [number, string][]) {
  return new ThresholdsConfigBuilder()
    .mode(ThresholdsMode.Absolute)
    .steps([{ value: null, color: base }, ...steps.map(([value, color]) => ({ value, color }))]);
}

export const refId = (index: number) => String.fromCharCode('A'.charCodeAt(0) + index);

export const query = (expr: string, index = 0) =>
  new DataqueryBuilder().datasource(datasource).refId(refId(index)).expr(expr);

export function instantQuery(expr: string, index = 0) {
  const target = query(expr, index).instant();
  return expr.includes(sampleStep) ? target.interval('1m') : target;
}

const lastValue = () => new common.ReduceDataOptionsBuilder().calcs(['lastNotNull']).values(false);

export function stat(title: string, description: string, unit: string, expr: string, legend = title) {
  return new statPanel.PanelBuilder()
    .title(title)
    .description(description)
    .datasource(datasource)
    .span(3)
    .height(3)
    .unit(unit)
    .decimals(0)
    .thresholds(colours('text'))
    .colorMode(common.BigValueColorMode.Value)
    .graphMode(common.BigValueGraphMode.None)
    .reduceOptions(lastValue())
    .withTarget(instantQuery(expr).legendFormat(legend));
}

/** A count that should be zero. It is grey without data, which must not pass for good news. */
export function alarm(title: string, description: string, colour: string, expr: string) {
  return stat(title, description, 'none', expr)
    .colorMode(common.BigValueColorMode.BackgroundSolid)
    .thresholds(colours('#6e7079', [0, 'green'], [1, colour]));
}

/** `lines` gives the query of each legend. */
function lineGraph(title: string, description: string, unit: string, lines: Record<string, string>) {
  const targets = Object.entries(lines).map(([legend, expr], index) => {
    const target = query(expr, index).range().legendFormat(legend);
    // Grafana makes a rate's window four times this, so it spans several pushes at OTLP's default interval.
    return expr.includes(step) || expr.includes(sampleStep) ? target.interval('1m') : target;
  });
  const panel = new timeseries.PanelBuilder()
    .title(title)
    .description(description)
    .datasource(datasource)
    .span(8)
    .height(8)
    .unit(unit)
    .colorScheme(new FieldColorBuilder().mode(FieldColorModeId.PaletteClassic))
    .lineWidth(2)
    .showPoints(common.VisibilityMode.Never)
    .legend(
      new common.VizLegendOptionsBuilder()
        .showLegend(true)
        .displayMode(common.LegendDisplayMode.List)
        .placement(common.LegendPlacement.Bottom),
    )
    .tooltip(
      new common.VizTooltipOptionsBuilder().mode(common.TooltipDisplayMode.Multi).sort(common.SortOrder.Descending),
    )
    .targets(targets);
  // The palette's seventh and eighth colours are nearly its first two, and GPUs and XCCs come in eights.
  const kind = /^(GPU|XCC) \{\{/.exec(Object.keys(lines).join())?.[1];
  const fixed = (fixedColor: string) => [{ id: 'color', value: { mode: FieldColorModeId.Fixed, fixedColor } }];
  return kind
    ? panel.overrideByName(`${kind} 6`, fixed('#3dc6c6')).overrideByName(`${kind} 7`, fixed('#9fa2ad'))
    : panel;
}

export function graph(title: string, description: string, unit: string, lines: Record<string, string>) {
  const panel = lineGraph(title, description, unit, lines);
  if (unit === 'percentunit') return panel.min(0).max(1);
  return ['celsius', 'hertz'].includes(unit) ? panel : panel.min(0);
}

/** For a share that matters at a few percent, which an axis up to 100 % would hide. */
export const smallShareGraph = (title: string, description: string, lines: Record<string, string>) =>
  lineGraph(title, description, 'percentunit', lines).min(0).axisSoftMax(0.2);

/** Draws a graph's limit as a dashed line. */
export const dashed = [{ id: 'custom.lineStyle', value: { fill: 'dash', dash: [10, 10] } }];

/** A bar for each series, in the query's order. */
export function bars(title: string, description: string, unit: string, legend: string, expr: string) {
  return (
    new bargauge.PanelBuilder()
      .title(title)
      .description(description)
      .datasource(datasource)
      .span(8)
      .height(8)
      .unit(unit)
      .min(0)
      .thresholds(colours('blue'))
      // Without a display name, Grafana leaves a lone bar unnamed.
      .displayName(legend.replace(/\{\{(\w+)\}\}/g, '${__field.labels.$1}'))
      .orientation(common.VizOrientation.Horizontal)
      .displayMode(common.BarGaugeDisplayMode.Basic)
      .namePlacement(common.BarGaugeNamePlacement.Left)
      .valueMode(common.BarGaugeValueMode.Text)
      .text(new common.VizTextDisplayOptionsBuilder().titleSize(13).valueSize(14))
      .reduceOptions(lastValue())
      .withTarget(query(expr).instant().legendFormat(legend))
  );
}
