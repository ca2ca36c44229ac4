// Loki, Prometheus and "-- Dashboard --", answering with frames of the shapes that Grafana's own plugins return.
// This file also stands in for @grafana/plugin-compat/datasources, through which the scenes library finds them.
import { createDataFrame } from '@grafana/data';
import { sceneGraph } from '@grafana/scenes';
import { from, map, startWith } from 'rxjs';

// Grafana has two forms of a log frame, chosen by a feature toggle.
const NEWER_LOG_FRAMES = new URLSearchParams(location.search).has('newer-log-frames');

async function ask(path, parameters) {
  const response = await fetch(`${path}?${new URLSearchParams(parameters)}`);
  if (!response.ok) throw new Error(await response.text());
  return (await response.json()).data ?? [];
}

function expand(text, { scopedVars, range, intervalMs }, instant) {
  const whole = `${Math.round((range.to - range.from) / 1000)}s`;
  const builtIn = { auto: instant ? whole : `${intervalMs}ms`, range: whole, rate_interval: `${Math.max(intervalMs + 15e3, 60e3)}ms` };
  const known = text.replace(/\$__(auto|range|rate_interval)\b/g, (_, name) => builtIn[name]);
  return sceneGraph.interpolate(scopedVars.__sceneObject.value.valueOf(), known, scopedVars);
}

const number = (text) => Number(text.replace('Inf', 'Infinity'));

function tableFrames(rows, valueName) {
  const labels = [...new Set(rows.flatMap((row) => Object.keys(row.metric)))].sort();
  const fields = [
    { name: 'Time', type: 'time', values: rows.map((row) => row.value[0] * 1000) },
    ...labels.map((name) => ({ name, type: 'string', values: rows.map((row) => row.metric[name] ?? '') })),
    { name: valueName, type: 'number', values: rows.map((row) => number(row.value[1])) },
  ];
  return rows.length ? [{ fields }] : [];
}

function seriesFrames(series, target, interval) {
  return series.map(({ metric: labels, values }) => {
    const config = { displayNameFromDS: target.legendFormat.replace(/{{(\w+)}}/g, (_, name) => labels[name] ?? '') };
    return {
      fields: [
        { name: 'Time', type: 'time', config: { interval }, values: values.map(([at]) => at * 1000) },
        { name: 'Value', type: 'number', labels, config, values: values.map(([, value]) => number(value)) },
      ],
    };
  });
}

function logFrames(streams) {
  const lines = streams.flatMap(({ stream, values }) => values.map(([ns, line]) => ({ stream, ns, line })));
  const column = (name, type, pick) => ({ name, type, values: lines.map(pick) });
  const fields = [
    column('labels', 'other', (each) => each.stream),
    column(NEWER_LOG_FRAMES ? 'timestamp' : 'Time', 'time', (each) => Number(each.ns.slice(0, -6))),
    column(NEWER_LOG_FRAMES ? 'body' : 'Line', 'string', (each) => each.line),
    column('id', 'string', (each, place) => `${each.ns}_${place}`),
  ];
  return [{ fields }];
}

const nanoseconds = (time) => `${+time}000000`;

const loki = {
  name: 'Loki',
  async frames(target, request) {
    const { range, intervalMs } = request;
    const query = expand(target.expr, request, target.queryType === 'instant');
    if (target.queryType === 'instant') {
      const { result } = await ask('/loki/api/v1/query', { query, time: nanoseconds(range.to) });
      return tableFrames(result, `Value #${target.refId}`);
    }
    const span = { start: nanoseconds(range.from), end: nanoseconds(range.to), step: `${intervalMs}ms` };
    const { result, resultType } = await ask('/loki/api/v1/query_range', { query, ...span, limit: target.maxLines ?? 1000 });
    return resultType === 'streams' ? logFrames(result) : seriesFrames(result, target, intervalMs);
  },
  async metricFindQuery({ label, stream }, request) {
    const span = { start: nanoseconds(request.range.from), end: nanoseconds(request.range.to) };
    return (await ask(`/loki/api/v1/label/${label}/values`, { query: expand(stream, request), ...span })).map((text) => ({ text }));
  },
};

const prometheus = {
  name: 'Prometheus',
  async frames(target, request) {
    const { range, intervalMs, targets } = request;
    const query = expand(target.expr, request);
    if (target.instant) {
      const { result } = await ask('/api/v1/query', { query, time: range.to / 1000 });
      return tableFrames(result, targets.length > 1 ? `Value #${target.refId}` : 'Value');
    }
    const zone = range.to.utcOffset() * 60e3;
    const aligned = (time) => (Math.floor((+time + zone) / intervalMs) * intervalMs - zone) / 1000;
    const { result } = await ask('/api/v1/query_range', { query, start: aligned(range.from), end: aligned(range.to), step: intervalMs / 1000 });
    return seriesFrames(result, target, intervalMs);
  },
  async metricFindQuery(query, request) {
    const [, series, label] = query.match(/^label_values\((.*), (\w+)\)$/);
    const parameters = { 'match[]': expand(series, request), start: request.range.from / 1000, end: request.range.to / 1000 };
    return (await ask(`/api/v1/label/${label}/values`, parameters)).map((text) => ({ text }));
  },
};

const SOURCES = Object.entries({ loki, prometheus }).map(([type, source]) => ({
  ...source,
  type,
  uid: type,
  meta: { id: type },
  getRef: () => ({ type, uid: type }),
}));
const ANOTHER_PANEL = { uid: '-- Dashboard --', meta: {}, getRef: () => ({ uid: '-- Dashboard --' }) };

export const getDataSourceInstanceList = async ({ pluginId }) => SOURCES.filter(({ type }) => type === pluginId);
export const getDefaultDataSourceInstanceListItem = async () => undefined;

export async function getDataSourceInstance({ uid }, scopedVars) {
  const chosen = sceneGraph.interpolate(scopedVars.__sceneObject.value.valueOf(), uid);
  const found = [...SOURCES, ANOTHER_PANEL].find((source) => source.uid === chosen);
  if (!found) throw new Error(`There is no datasource ${chosen}`);
  return found;
}

async function answer(source, request) {
  const framesOf = async (target) => (await source.frames(target, request)).map((frame) => createDataFrame({ ...frame, refId: target.refId }));
  const results = await Promise.allSettled(request.targets.map(framesOf));
  const errors = results.filter((each) => each.reason).map(({ reason }) => ({ message: reason.message }));
  const frames = (instant) => results.flatMap((each, n) => ((request.targets[n].queryType === 'instant') === instant && each.value) || []);
  // Grafana's Loki datasource puts the frames of range queries before those of instant ones.
  return { state: errors.length ? 'Error' : 'Done', series: [...frames(false), ...frames(true)], errors, error: errors[0] };
}

function answerOfAnotherPanel({ scopedVars, targets }) {
  const panel = sceneGraph.findByKey(scopedVars.__sceneObject.value.valueOf(), `panel-${targets[0].panelId}`);
  const copy = (frame) => ({ ...frame, fields: frame.fields.map((field) => ({ ...field, config: { ...field.config }, state: {} })) });
  const untransformed = panel.state.$data.state.$data;
  return untransformed.getResultsStream().pipe(map(({ data }) => ({ ...data, series: data.series.map(copy) })));
}

export function runRequest(source, request) {
  const answers = source === ANOTHER_PANEL ? answerOfAnotherPanel(request) : from(answer(source, request));
  return answers.pipe(
    startWith({ state: 'Loading', series: [] }),
    map((data) => ({ ...data, request, timeRange: request.range })),
  );
}
