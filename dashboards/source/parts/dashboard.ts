import type { Builder } from '@grafana/grafana-foundation-sdk/cog';
import {
  DashboardBuilder,
  DashboardCursorSync,
  DashboardLinkBuilder,
  DashboardLinkType,
  RowBuilder,
  type AnnotationQuery,
  type Panel,
  type VariableModel,
} from '@grafana/grafana-foundation-sdk/dashboard';
import { explained } from './empty';
import { uid, type Board } from './links';
import { clusterVariable, datasourceVariable } from './variables';

const tag = 'amd-exporter';

interface Contents {
  title: string;
  description: string;
  variables: Builder<VariableModel>[];
  annotations?: Builder<AnnotationQuery>[];
  /** For a dashboard that looks back further than an hour, and so need not refresh itself. */
  lookBack?: string;
  /** Panels fill the grid's 24 columns from left to right. A string starts a titled row. */
  panels: (Builder<Panel> | string)[];
}

export function dashboard(
  board: Board,
  { title, description, variables, annotations = [], lookBack, panels }: Contents,
) {
  // eslint-disable-next-line @typescript-eslint/no-deprecated -- Grafana before 12 reads only this format.
  const builder = new DashboardBuilder(`AMD GPUs / ${title}`)
    .uid(uid(board))
    .description(description)
    .tags([tag])
    .time({ from: `now-${lookBack ?? '1h'}`, to: 'now' })
    .refresh(lookBack ? '' : '1m')
    .tooltip(DashboardCursorSync.Crosshair)
    .variables([datasourceVariable, clusterVariable, ...variables])
    .link(
      new DashboardLinkBuilder('AMD GPUs')
        .type(DashboardLinkType.Dashboards)
        .tags([tag])
        .asDropdown(true)
        .keepTime(true),
    );
  for (const annotation of annotations) builder.annotation(annotation);
  for (const [index, panel] of panels.entries()) {
    const id = index + 1;
    if (typeof panel === 'string') {
      builder.withRow(new RowBuilder(panel).id(id));
    } else {
      builder.withPanel({ build: () => ({ ...explained(panel.build()), id }) });
    }
  }
  return builder.build();
}
