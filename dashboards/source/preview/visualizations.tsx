// Grafana's panel plugins are not on npm, but the components that they draw with are.
import { dateTime, getFieldDisplayValues, getDisplayValueAlignmentFactors, type DataFrame } from '@grafana/data';
import { BarGauge, BigValue, Table, TimeSeries, useTheme2 } from '@grafana/ui';
import type { ComponentProps } from 'react';
import type { Panel } from '../checks/json';
import type { TimeRange } from '../checks/prometheus';

interface Props {
  panel: Panel;
  frames: DataFrame[];
  range: TimeRange;
  width: number;
  height: number;
}

export function Visualization({ panel, frames, range, width, height }: Props) {
  const theme = useTheme2();
  const [frame] = frames;
  // A stat draws its text for "no data" as it does a value, shrunk to fit.
  if (!frame && panel.type !== 'stat') {
    const style = {
      width,
      height,
      display: 'grid',
      placeItems: 'center',
      color: theme.colors.text.secondary,
      fontSize: 18,
    };
    return <div style={style}>{panel.fieldConfig?.defaults.noValue}</div>;
  }

  if (panel.type === 'timeseries') {
    const [from, to] = [dateTime(range.start * 1000), dateTime(range.end * 1000)];
    const { legend } = panel.options as Pick<ComponentProps<typeof TimeSeries>, 'legend'>;
    return (
      <TimeSeries
        frames={frames}
        width={width}
        height={height}
        timeRange={{ from, to, raw: { from, to } }}
        timeZone="utc"
        legend={legend}
      />
    );
  }
  if (frame && panel.type === 'table') {
    const sortBy = panel.options?.sortBy as ComponentProps<typeof Table>['initialSortBy'];
    return <Table data={frame} width={width} height={height} initialSortBy={sortBy} />;
  }

  const values = getFieldDisplayValues({
    data: frames,
    reduceOptions: { calcs: ['lastNotNull'] },
    fieldConfig: { defaults: frame ? {} : (panel.fieldConfig?.defaults ?? {}), overrides: [] },
    replaceVariables: (text) => text,
    theme,
  });
  if (panel.type === 'stat') {
    const options = panel.options as unknown as ComponentProps<typeof BigValue>;
    return values.map(({ display }, index) => (
      <BigValue
        key={index}
        {...options}
        value={display}
        count={values.length}
        width={width / values.length}
        height={height}
        theme={theme}
      />
    ));
  }
  const options = panel.options as unknown as ComponentProps<typeof BarGauge>;
  const barHeight = Math.min(height / values.length - 4, Number(panel.options?.maxVizHeight));
  return values.map(({ display, field, view, colIndex }, index) => (
    <div key={index} style={{ marginBottom: 4 }}>
      <BarGauge
        {...options}
        value={display}
        field={field}
        display={view?.getFieldDisplayProcessor(colIndex ?? 0)}
        alignmentFactors={getDisplayValueAlignmentFactors(values)}
        width={width}
        height={barHeight}
        theme={theme}
      />
    </div>
  ));
}
