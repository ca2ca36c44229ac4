// What Grafana's application registers at its start: field options and transformations.
import * as data from '@grafana/data';
import { map } from 'rxjs';

export const option = (path, process = data.identityOverrideProcessor) => ({
  id: path,
  path,
  name: path,
  process,
  shouldApply: () => true,
});

const notForTime = (item) => ({ ...item, shouldApply: (field) => field.type !== 'time' });

data.standardEditorsRegistry.setInit(() => []);
data.standardFieldConfigEditorRegistry.setInit(() => [
  ...['unit', 'min', 'max', 'decimals', 'noValue', 'mappings'].map((path) => notForTime(option(path))),
  ...['links', 'color', 'thresholds'].map((path) => option(path)),
  { ...option('displayName', data.displayNameOverrideProcessor), settings: { expandTemplateVars: true } },
]);

// These two are part of the application, so they are written here from its documentation, as far as we use them.
function extractFields({ source }, frames) {
  return frames.map((frame) => {
    const objects = frame.fields.find(({ name }) => name === source)?.values ?? [];
    const names = [...new Set(objects.flatMap(Object.keys))];
    const added = names.map((name) => ({ name, type: 'string', config: {}, values: objects.map((each) => each[name]) }));
    return { ...frame, fields: [...frame.fields, ...added] };
  });
}

function configFromData({ configRefId, mappings: [{ fieldName }] }, frames) {
  const source = frames.find(({ refId }) => refId === configRefId);
  if (!source) return frames;
  const [value] = source.fields.find(({ name }) => name === fieldName).values;
  const withLimit = (field) => ({ ...field, config: { ...field.config, thresholds: { mode: 'absolute', steps: [{ value, color: 'red' }] } } });
  return frames
    .filter((frame) => frame !== source)
    .map((frame) => ({ ...frame, fields: frame.fields.map((field) => (field.type === 'number' ? withLimit(field) : field)) }));
}

const ours = Object.entries({ extractFields, configFromData }).map(([id, apply]) => ({
  id,
  operator: (options) => map((frames) => apply(options, frames)),
}));
const transformers = [...new Set(Object.values(data.standardTransformers)), ...ours];
data.standardTransformersRegistry.setInit(() => transformers.map((each) => ({ id: each.id, name: each.id, transformation: async () => each })));
