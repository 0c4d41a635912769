// docs/reference/project-file.md, from the schema that checks trueup.yaml.

import { FieldTables, NOTATION } from './fields.js';
import { page } from './markdown.js';

const INTRODUCTION = `This page lists every field of a project file. [Projects](projects.md) and [Fleets](fleets.md) explain them with
examples. trueup rejects unknown fields. For completion in an editor, use the [JSON Schema](../../schema/project.json),
which \`trueup init\` writes beside a new project.`;

const PARTS = {
  'paramsFrom[]': 'Parameter source',
  'components.*': 'Component',
  'overrides[]': 'Override',
  'ignore[]': 'Ignore rule',
  'environments.*': 'Environment',
  'readiness[]': 'Readiness rule',
  'clusters.*': 'Cluster',
  'placement[]': 'Placement rule',
  'resources[]': 'Resource selector',
  clusterSelector: 'Label selector',
};

export function projectFilePage(schema) {
  return page('src/sources/project', [
    '# trueup.yaml',
    INTRODUCTION,
    NOTATION,
    new FieldTables().section('Project', schema, { parts: PARTS }),
  ]);
}
