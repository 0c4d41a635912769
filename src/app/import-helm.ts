// Describes a namespace's Helm releases, or a cluster's, as a project, which an apply with adoption then takes over.

import { listSome, sortedUnique } from '../base/collections.ts';
import { TrueupError, type Problem } from '../base/errors.ts';
import { API_VERSION } from '../base/formats.ts';
import { nearest } from '../base/nearest.ts';
import { readHelmReleases, type HelmRelease } from '../engine/index.ts';
import type { Client } from '../kube/client.ts';
import { SECRETS } from '../kube/resource.ts';
import { formatPath, type Path } from '../objects/data/path.ts';
import { checkName } from '../objects/identity.ts';
import { scrubberFor, secretValuesOf } from '../objects/redact.ts';

export interface ImportOptions {
  /** The app's. */
  readonly namespace: string;
  /** Take the releases of every namespace, and give each component its release's. */
  readonly allNamespaces?: boolean | undefined;
  /** The project's name. The default is the namespace's. */
  readonly app?: string | undefined;
  /** The default is all of them. */
  readonly releases: readonly string[];
  /** Helm does not record where a chart came from. Without this, each component names a local archive. */
  readonly repository?: string | undefined;
}

export async function importHelmReleases(
  client: Client,
  { namespace, allNamespaces, app = namespace, releases: wanted, repository }: ImportOptions,
): Promise<{ project: object; warnings: Problem[] }> {
  checkName(app, 'an app');
  checkName(namespace, 'a namespace');
  const read = async (one: string) =>
    (await readHelmReleases(client, one)).map((release) => ({ ...release, namespace: one }));
  const all = (
    await Promise.all((allNamespaces ? await namespacesWithReleases(client) : [namespace]).map(read))
  ).flat();
  const names = all.map(({ name }) => name);
  const unknown = wanted.find((name) => !names.includes(name));
  if (unknown !== undefined || all.length === 0) {
    const message = `${allNamespaces ? 'the cluster' : `the namespace "${namespace}"`} has no Helm release${unknown === undefined ? '' : ` "${unknown}"`}`;
    throw new TrueupError({
      code: 'NotFound',
      message,
      ...(unknown && names[0] && { hint: `did you mean ${nearest(unknown, names)}?` }),
    });
  }
  const releases = all.filter(({ name }) => wanted.length === 0 || wanted.includes(name));
  const components = Object.fromEntries(
    releases.map(({ name, namespace: own, chart, values }) => {
      const isAmbiguous = releases.some((other) => other.name === name && other.namespace !== own);
      const component = {
        ...(repository ? { chart: { repository, ...chart } } : { path: archiveOf(chart) }),
        ...(allNamespaces && { namespace: own }),
        ...(isAmbiguous && { helm: { release: name } }),
        ...(Object.keys(values).length > 0 && { params: values }),
      };
      return [isAmbiguous ? `${name}.${own}` : name, component];
    }),
  );
  return {
    project: { apiVersion: API_VERSION, kind: 'Project', name: app, components },
    warnings: releases.flatMap((release) => warningsAbout(release, repository !== undefined)),
  };
}

async function namespacesWithReleases(client: Client): Promise<string[]> {
  const { items } = await client.list(SECRETS, { labelSelector: 'owner=helm', metadataOnly: true });
  return sortedUnique(items.flatMap(({ metadata }) => metadata.namespace ?? []));
}

function archiveOf({ name, version }: HelmRelease['chart']): string {
  return `charts/${name}-${version}.tgz`;
}

function warningsAbout({ name, chart, status, values, objects, hooks }: HelmRelease, hasSource: boolean): Problem[] {
  const scrub = scrubberFor([...objects, ...hooks]);
  const held = [...objects, ...hooks].flatMap(secretValuesOf).flat(Infinity).map(String);
  const secrets = stringsIn(values, []).filter(
    ([, text]) => scrub(text) !== text || (text.length > 7 && held.some((one) => one.includes(text))),
  );
  const warnings = [
    !hasSource && {
      code: 'ChartSourceUnknown',
      message: `Helm does not record where the chart of ${name} came from, so the project expects it at ${archiveOf(chart)}`,
      hint: "put the chart's archive there, or replace that path with the chart's repository",
    },
    status !== 'deployed' && {
      code: 'ReleaseNotDeployed',
      message: `the latest revision of ${name} is ${status}; the values are taken from the last deployed revision, or else from the first revision`,
    },
    secrets.length > 0 && {
      code: 'SecretInProject',
      message: `${name} puts the values of ${listSome(
        secrets.map(([path]) => formatPath(path)),
        10,
      )} in a Secret`,
      hint: 'before you commit the project, move them to a values file that SOPS encrypts',
    },
  ];
  return warnings.filter((warning) => warning !== false);
}

function stringsIn(value: unknown, path: Path): [Path, string][] {
  if (typeof value === 'string') return [[path, value]];
  return Object.entries(typeof value === 'object' ? (value ?? {}) : {}).flatMap(([key, item]) =>
    stringsIn(item, [...path, Array.isArray(value) ? Number(key) : key]),
  );
}
