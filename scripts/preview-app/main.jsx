// Turns the dashboard that the address names into a scene. Grafana's libraries do the rest.
import '@fontsource-variable/inter';
import { createTheme, EventBusSrv, ThemeContext } from '@grafana/data';
import { initPluginTranslations } from '@grafana/i18n';
import * as runtime from '@grafana/runtime';
import * as scenes from '@grafana/scenes';
import { GlobalStyles, LinkButton, PortalContainer, Stack, Text } from '@grafana/ui';
import { createRoot } from 'react-dom/client';
import { BrowserRouter } from 'react-router-dom';

import { runRequest } from './datasources.js';
import { panelPlugin } from './panels.jsx';

function variable({ type, name, label, hide, current, ...rest }) {
  const common = { name, label, hide, description: rest.description };
  if (type === 'textbox') return new scenes.TextBoxVariable({ ...common, value: rest.query });
  if (type === 'constant') return new scenes.ConstantVariable({ ...common, value: rest.query });
  if (type === 'datasource') return new scenes.DataSourceVariable({ ...common, ...current, pluginId: rest.query });
  const { query, datasource, refresh, sort, includeAll, allValue, multi: isMulti } = rest;
  const Variable = type === 'custom' ? scenes.CustomVariable : scenes.QueryVariable;
  return new Variable({ ...common, ...current, query, datasource, refresh, sort, includeAll, allValue, isMulti, defaultToAll: includeAll });
}

function gridItem(panel) {
  const { id, type, title, description, options, fieldConfig, gridPos, datasource, targets, maxDataPoints } = panel;
  const place = { x: gridPos.x, y: gridPos.y, width: gridPos.w, height: gridPos.h };
  if (type === 'row') {
    const isCollapsed = panel.collapsed && !PARAMETERS.has('open-rows');
    return new scenes.SceneGridRow({ y: place.y, title, isCollapsed, children: panel.panels.map(gridItem) });
  }
  const queries = targets?.length && new scenes.SceneQueryRunner({ datasource, queries: targets, maxDataPoints, minInterval: panel.interval });
  const body = new scenes.VizPanel({
    key: `panel-${id}`,
    pluginId: type,
    ...{ title, description, options, fieldConfig },
    $data: queries ? new scenes.SceneDataTransformer({ $data: queries, transformations: panel.transformations ?? [] }) : undefined,
    $timeRange: panel.timeFrom && new scenes.SceneTimeRange({ from: `now-${panel.timeFrom}`, to: 'now' }),
  });
  return new scenes.SceneGridItem({ ...place, body });
}

const PARAMETERS = new URLSearchParams(location.search);
const board = await (await fetch(`/dashboards/${location.pathname.split('/')[2]}`)).json();
const alone = board.panels.find(({ id }) => `${id}` === PARAMETERS.get('viewPanel'));
const panels = alone ? [{ ...alone, gridPos: { x: 0, y: 0, w: 24, h: 20 } }] : board.panels;

const theme = createTheme({ colors: { mode: PARAMETERS.get('theme') ?? 'dark' }, typography: { fontFamily: 'Inter Variable' } });
runtime.config.theme2 = theme;
runtime.setRunRequest(runRequest);
runtime.setAppEvents(new EventBusSrv());
runtime.setPluginImportUtils({ importPanelPlugin: async (id) => panelPlugin(id), getPanelPluginFromCache: () => undefined });
await initPluginTranslations('preview', [scenes.loadResources]);
await document.fonts.load('14px "Inter Variable"'); // Tables measure their text once.

const scene = new scenes.EmbeddedScene({
  $timeRange: new scenes.SceneTimeRange(board.time),
  $variables: new scenes.SceneVariableSet({ variables: (board.templating.list ?? []).map(variable) }),
  controls: [new scenes.VariableValueSelectors({}), new scenes.SceneControlsSpacer(), new scenes.SceneTimePicker({})],
  body: new scenes.SceneGridLayout({ children: panels.map(gridItem) }),
});

// For whoever drives the browser: null while anything is loading, and then each failed query's panel and error.
window.failedQueries = () => {
  const drawn = scenes.sceneGraph.findAllObjects(scene, (each) => each instanceof scenes.VizPanel && !each.parent.parent.state.isCollapsed);
  const answers = drawn.filter(({ state }) => state.$data).map(({ state }) => [state.title, state.$data.state.data]);
  if (!drawn.every((panel) => panel.getPlugin()) || !answers.every(([, data]) => ['Done', 'Error'].includes(data?.state))) return null;
  return answers.flatMap(([title, data]) => (data.errors ?? []).map(({ message }) => `${title}: ${message}`));
};

createRoot(document.querySelector('main')).render(
  <ThemeContext.Provider value={theme}>
    <GlobalStyles />
    <BrowserRouter>
      <runtime.LocationServiceProvider service={runtime.locationService}>
        <Stack alignItems="center">
          <Text variant="h4">{board.title}</Text>
          <div style={{ flex: 1 }} />
          {board.links.map(({ title, url }) => <LinkButton key={url} href={url + location.search} variant="secondary" size="sm">{title}</LinkButton>)}
        </Stack>
        <scenes.UrlSyncContextProvider scene={scene}>
          <scene.Component model={scene} />
        </scenes.UrlSyncContextProvider>
      </runtime.LocationServiceProvider>
    </BrowserRouter>
    <PortalContainer />
  </ThemeContext.Provider>,
);
