// Thin panels around Grafana's own BigValue, TimeSeries and TableNG. The heatmap and the alert list are stand-ins.
import { cacheFieldDisplayNames, getDisplayValueAlignmentFactors, getFieldDisplayValues, getValueFormat, formattedValueToString, PanelPlugin, renderTextPanelMarkdown } from '@grafana/data';
import { BigValue, TimeSeries, useTheme2, VizRepeater } from '@grafana/ui';
import { TableNG } from '@grafana/ui/unstable';

import { option } from './registries.js';

function Message({ children }) {
  const { colors, typography } = useTheme2();
  const style = { display: 'grid', placeItems: 'center', height: '100%', textAlign: 'center' };
  return <div style={{ ...style, color: colors.text.secondary, fontSize: typography.size.lg }}>{children}</div>;
}

const orNoValue = (Panel) => (props) =>
  props.data.series.some((frame) => frame.length) ? <Panel {...props} /> : <Message>{props.fieldConfig.defaults.noValue ?? 'No data'}</Message>;

function Stat({ data, options, fieldConfig, replaceVariables, timeZone, width, height }) {
  const theme = useTheme2();
  const values = getFieldDisplayValues({ data: data.series, reduceOptions: options.reduceOptions, fieldConfig, replaceVariables, theme, timeZone });
  const { colorMode, justifyMode, textMode, text, wideLayout } = options;
  const one = ({ value, width, height, count, alignmentFactors }) => (
    <BigValue {...{ theme, width, height, count, alignmentFactors, colorMode, justifyMode, textMode, text }} value={value.display} graphMode="none" disableWideLayout={!wideLayout} />
  );
  const layout = { width, height, orientation: options.orientation, autoGrid: true, source: data, renderCounter: 0 };
  return <VizRepeater {...layout} getValues={() => values} getAlignmentFactors={getDisplayValueAlignmentFactors} renderValue={one} />;
}

function Graph({ data, options, timeRange, timeZone, width, height }) {
  const finite = (field) => ({ ...field, values: field.values.map((value) => (Number.isFinite(value) ? value : null)) });
  const frames = data.series.filter(({ fields }) => fields[1]).map((frame) => ({ ...frame, fields: frame.fields.map(finite) }));
  return <TimeSeries {...{ frames, timeRange, timeZone, width, height, options }} structureRev={data.structureRev} legend={options.legend} />;
}

function Table({ data, options, fieldConfig, width, height }) {
  cacheFieldDisplayNames(data.series);
  const { sortBy, cellHeight } = options;
  return <TableNG {...{ width, height, sortBy, cellHeight, fieldConfig }} data={data.series[0]} structureRev={data.structureRev} />;
}

// Like Grafana's, it has a row only for each series that it is given, and cells as wide as the first two times are apart.
function Heatmap({ data, options, timeRange, width, height }) {
  const { colors } = useTheme2();
  const bound = (frame) => Number(frame.fields[1].labels.le.replace('Inf', 'Infinity'));
  const rows = data.series.toSorted((a, b) => bound(b) - bound(a));
  const times = [...new Set(rows.flatMap((row) => row.fields[0].values))].sort();
  const most = Math.max(...rows.flatMap((row) => row.fields[1].values));
  const x = (time) => 60 + ((time - timeRange.from) / (timeRange.to - timeRange.from)) * (width - 60);
  const [wide, tall] = [x(times[1]) - x(times[0]), height / rows.length];
  return (
    <svg width={width} height={height} fontSize={11} fill={colors.text.primary}>
      {rows.map((row, place) => (
        <g key={place} transform={`translate(0 ${place * tall})`}>
          <text y={tall - 4}>{place ? formattedValueToString(getValueFormat(options.yAxis.unit)(bound(row))) : '+Inf'}</text>
          {row.fields[1].values.map((count, n) => count > 0 && (
            <rect key={n} x={x(row.fields[0].values[n])} width={wide - 1} height={tall - 1} fill="#5794F2" opacity={0.2 + (0.8 * count) / most} />
          ))}
        </g>
      ))}
    </svg>
  );
}

const Text = ({ options }) => (
  <div className="markdown-html" style={{ height: '100%', overflow: 'auto' }} dangerouslySetInnerHTML={{ __html: renderTextPanelMarkdown(options.content) }} />
);

const GRAPH_OPTIONS = 'drawStyle barAlignment lineWidth lineStyle fillOpacity showPoints pointSize stacking axisSoftMin axisSoftMax scaleDistribution';
const TABLE_OPTIONS = 'width minWidth align wrapText cellOptions inspect filterable hideFrom.viz';
const PANELS = {
  stat: [Stat, ''],
  timeseries: [orNoValue(Graph), GRAPH_OPTIONS],
  table: [orNoValue(Table), TABLE_OPTIONS],
  heatmap: [orNoValue(Heatmap), ''],
  text: [Text],
  alertlist: [() => <Message>Only Grafana's server can draw this panel.</Message>],
};

export function panelPlugin(id) {
  const [component, custom] = PANELS[id];
  const plugin = new PanelPlugin(component);
  plugin.meta = { id, name: id, info: { version: '1' }, skipDataQuery: custom === undefined };
  const useCustomConfig = (builder) => custom.split(' ').forEach((path) => path && builder.addCustomEditor(option(path)));
  return custom === undefined ? plugin : plugin.useFieldConfig({ useCustomConfig });
}
