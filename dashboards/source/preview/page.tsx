// Lays out the panels as Grafana's grid does.
import { createTheme, ThemeContext } from '@grafana/data';
import { GlobalStyles, PanelChrome } from '@grafana/ui';
import { createRoot } from 'react-dom/client';
import { framesOf } from './frames';
import type { Sheet } from './sheet';
import { Visualization } from './visualizations';

const { sheet } = window as unknown as { sheet: Sheet };
const theme = createTheme({ colors: { mode: 'dark' } });

const gap = 8;
const margin = 16;
const rowHeight = 30 + gap;
const columnWidth = (window.innerWidth - 2 * margin + gap) / 24;

async function place({ panel, answers }: Sheet['panels'][number]) {
  const { x, y, w, h } = panel.gridPos;
  const frames = await framesOf(panel, answers, theme);
  return (
    <div key={panel.title} style={{ position: 'absolute', left: x * columnWidth, top: y * rowHeight }}>
      {panel.type === 'row' ? (
        <h5 style={{ marginTop: 6 }}>{panel.title}</h5>
      ) : (
        <PanelChrome
          title={panel.title}
          description={panel.description}
          width={w * columnWidth - gap}
          height={h * rowHeight - gap}
          padding={['stat', 'table'].includes(panel.type) ? 'none' : 'md'}
        >
          {(width, height) => (
            <Visualization panel={panel} frames={frames} range={sheet.range} width={width} height={height} />
          )}
        </PanelChrome>
      )}
    </div>
  );
}

void Promise.all(sheet.panels.map(place)).then((panels) => {
  const rows = Math.max(...sheet.panels.map(({ panel }) => panel.gridPos.y + panel.gridPos.h));
  createRoot(document.getElementById('root') ?? document.body).render(
    <ThemeContext.Provider value={theme}>
      <GlobalStyles />
      <style>
        {
          'html, body { height: auto !important; overflow: visible !important; position: static !important; margin: 0 !important }'
        }
      </style>
      <div style={{ padding: margin }}>
        <header style={{ display: 'flex', gap: 24, alignItems: 'baseline', marginBottom: gap }}>
          <h4>{sheet.title}</h4>
          {sheet.variables.map(([label, value]) => (
            <span key={label}>
              {label}: <b>{value}</b>
            </span>
          ))}
          <span style={{ marginLeft: 'auto', color: theme.colors.text.secondary }}>
            Preview{sheet.simulated && ' of simulated data'}, drawn without a Grafana server
          </span>
        </header>
        <main style={{ position: 'relative', height: rows * rowHeight }}>{panels}</main>
      </div>
    </ThemeContext.Provider>,
  );
});
