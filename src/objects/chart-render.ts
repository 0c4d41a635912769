// A chart gives other objects each time it is rendered: it makes passwords, and asks whether this is an upgrade. So a
// render is stored with the app, and used for as long as its inputs hold. The loader makes these; the engine stores them.

import type { Path } from './data/path.ts';
import type { KubeObject } from './types.ts';

/** One call of `lookup`, and digests of its answer. */
export interface Lookup {
  readonly apiVersion: string;
  readonly kind: string;
  readonly plural: string;
  readonly namespace?: string | undefined;
  /** Undefined for a list. */
  readonly name?: string | undefined;
  readonly digest: string;
  /** Of the data alone, if the answer is Secrets or ConfigMaps. */
  readonly dataDigest?: string | undefined;
}

/** A render as it is stored. It holds Secrets' values. See docs/reference/formats.md. */
export interface RenderRecord {
  /** A digest of the chart's files, the values, and the release's name and namespace. */
  readonly inputs: string;
  readonly revision: number;
  readonly isUpgrade: boolean;
  readonly kubeVersion: string;
  readonly apiVersions: readonly string[];
  /** The APIs that the release itself brings, and the keys of its objects. Neither counts as an input. */
  readonly ownApis: readonly string[];
  readonly ownObjects: readonly string[];
  readonly lookups: readonly Lookup[];
  /** The keys of its own objects that it looked for in vain. A render for comparison must not find them either. */
  readonly ownMissing?: readonly string[];
  /** What Helm printed: the objects and the hooks. */
  readonly manifest: string;
  /** The places within the chart of the enabled charts whose `crds/` belongs to the release. */
  readonly crdsOf: readonly string[];
  /** With Secrets' values hidden. */
  readonly notes: string;
  /** By the index of a document of the manifest: the fields that differ from one render to the next. */
  readonly generated: Readonly<Record<number, readonly Path[]>>;
}

/** The render that an object comes from. */
export interface ChartRender {
  /** The ID of the app that it was made for. */
  readonly app: string;
  /** Tells the app's charts apart. It starts with the component's name and a slash. */
  readonly key: string;
  readonly release: string;
  readonly namespace: string;
  readonly id: string;
  /** The `state` of the stored release that it follows, if there was one. */
  readonly basis: string | undefined;
  /** Whether the chart could have given other objects, had the stored release been another. Reading it searches the chart. */
  readonly dependsOnBasis: boolean;
  readonly record: RenderRecord;
}

/** What the app has stored for one chart. */
export interface StoredRelease {
  /** Changes whenever a new render would have to be made differently. */
  readonly state: string;
  readonly revision: number;
  /** Whether a run has ever written all its objects. Until then, each new render is an install. */
  readonly isInstalled: boolean;
  /** A takeover from Helm has begun, and has not finished. */
  readonly isAdopting: boolean;
  /** The one in force, and one that an automatic rollback has just undone. Empty if they have been lost. */
  readonly renders: readonly { readonly id: string; readonly record: RenderRecord }[];
}

/** Objects that a chart with no stored render may have given before: to Helm, or to an earlier release of trueup. */
export interface Predecessor {
  readonly tool: 'Helm' | 'trueup';
  readonly revision: number;
  readonly objects: readonly KubeObject[];
  /** What Helm has rendered them from. trueup kept no such record. */
  readonly inputs?: { readonly version: string; readonly values: unknown };
}

/** How the loader reads an app's records. */
export interface ReleaseReader {
  /** The app's ID. */
  readonly app: string;
  readonly stored: (key: string) => Promise<StoredRelease | undefined>;
  readonly predecessors: (release: string, namespace: string) => Promise<Predecessor[]>;
  /** Those of the objects that the cluster has, as it has them. */
  readonly live: (objects: readonly KubeObject[], namespace: string) => Promise<KubeObject[]>;
}
