// The benchmark's app in its other forms: as a module, as a kustomization, and as a bare client's requests.

import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { loadAll } from 'js-yaml';
import { findTool } from '../scripts/support/tools.js';
import { workload } from './workload.js';

/** It makes its objects in a loop, as a module would, from one namespace's. */
const moduleOf = (template, namespaces) => `const template: string = ${JSON.stringify(JSON.stringify(template))};

const namespace = (index: number): object[] => JSON.parse(template.replaceAll('bench-0', \`bench-\${index}\`));

export default (): object[] => Array.from({ length: ${namespaces} }, (_, index) => namespace(index)).flat();
`;

function requestOf(object) {
  const { apiVersion, kind, metadata } = object;
  const [api, namespace] = [
    apiVersion === 'v1' ? 'api' : 'apis',
    metadata.namespace && `/namespaces/${metadata.namespace}`,
  ];
  return { path: `/${api}/${apiVersion}${namespace ?? ''}/${kind.toLowerCase()}s/${metadata.name}`, object };
}

export function sameObjects(scratch, count) {
  const write = (name, text) => (writeFileSync(join(scratch, name), text), join(scratch, name));
  const [yaml, kustomization] = [workload(count, 0), join(scratch, 'kustomization')];
  mkdirSync(kustomization);
  write('kustomization/app.yaml', yaml);
  write('kustomization/kustomization.yaml', 'resources: [app.yaml]\n');
  const objects = loadAll(yaml);
  // In trueup's order: the sooner a workload exists, the more of the controllers' work falls into the measured time.
  const stageOf = ({ kind }) => ({ Namespace: 0, Deployment: 2 })[kind] ?? 1;
  const stages = [0, 1, 2].map((stage) => objects.filter((object) => stageOf(object) === stage).map(requestOf));
  const module = write('app.ts', moduleOf(loadAll(workload(1, 0)), Math.ceil(count / 100)));
  const kustomize = findTool('kustomize');
  return {
    requests: write('requests.json', JSON.stringify(stages)),
    sources: { YAML: write('app.yaml', yaml), TypeScript: module, ...(kustomize && { kustomization }) },
    renderers: kustomize ? { kustomization: [kustomize, 'build', kustomization] } : {},
  };
}
