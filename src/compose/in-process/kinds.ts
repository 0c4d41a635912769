// The types that a controller's objects get from their kind.

import type { Schema } from '../../objects/crd.ts';
import type { BuiltInApiVersion, Kinds, LiveKinds, TypeIn, Without } from '../../objects/kinds.ts';
import type { KubeObject, ObjectMeta } from '../../objects/types.ts';

/**
 * A kind of object. One of the `Kinds` gives its objects their types, unless it has zod schemas. For a type that you
 * already have, use `z.custom<T>()`.
 */
export interface Kind {
  readonly apiVersion: string;
  readonly kind: string;
  /** The resource name, for the generated CRD and roles. Needed only if it is not the regular plural of `kind`. */
  readonly plural?: string;
  readonly spec?: Schema;
  readonly status?: Schema;
}

type Fields = Record<string, unknown>;

/** The `spec` or `status` of a kind's type, or any fields if the kind has no type. */
type PartOf<Typed, Part extends string> = Part extends keyof Typed ? NonNullable<Typed[Part]> : Fields;
type LiveType<K extends Kind> = TypeIn<LiveKinds, K['apiVersion'], K['kind']>;
type WrittenType<K extends Kind> = TypeIn<Kinds, K['apiVersion'], K['kind']>;

/** A part's type comes from the kind's schema if it has one, and else from the kind's type. */
type Read<K extends Kind, Part extends string> =
  K extends Record<Part, Schema<unknown, infer Output>> ? Output : PartOf<LiveType<K>, Part>;
type Written<K extends Kind, Part extends string> =
  K extends Record<Part, Schema<infer Input, unknown>> ? Input : Suggested<PartOf<WrittenType<K>, Part>>;

/** The same field names. Their types are only offered to the editor, since the union takes an `unknown` too. */
type Suggested<T> = string extends keyof T ? Fields : { [Field in keyof T]?: T[Field] | {} | null | undefined };

/** A test may build a built-in object from only the fields that it needs. */
type LiveSpec<K extends Kind> = K extends { spec: Schema }
  ? { spec: Read<K, 'spec'> }
  : K['apiVersion'] extends BuiltInApiVersion
    ? { spec?: Partial<Read<K, 'spec'>> }
    : LiveType<K> extends { spec: infer Spec }
      ? { spec: Spec }
      : { spec?: Read<K, 'spec'> };

interface AnyObject extends KubeObject {
  data?: Record<string, string>;
}

/** It distributes over `K`, so that generic code sees `AnyObject`. */
type OtherFields<K extends Kind> = K extends unknown
  ? unknown extends LiveType<K>
    ? AnyObject
    : Partial<Without<LiveType<K>, 'apiVersion' | 'kind' | 'metadata' | 'spec' | 'status'>>
  : never;

/** An object as it is in the cluster. */
export type Live<K extends Kind> = {
  apiVersion: K['apiVersion'];
  kind: K['kind'];
  metadata: ObjectMeta;
  status?: Partial<Read<K, 'status'>>;
} & LiveSpec<K> &
  OtherFields<K>;

/** A child as a hook wants it to be. The default namespace is the parent's. */
export interface Desired<K extends Kind> {
  apiVersion: K['apiVersion'];
  kind: K['kind'];
  metadata: Pick<ObjectMeta, 'name' | 'namespace' | 'labels' | 'annotations' | 'finalizers'>;
  spec?: Written<K, 'spec'>;
  [field: string]: unknown;
}

/** A child that a hook has returned, for a test to read: `Desired`, with the types of all its kind's fields. */
export type Returned<K extends Kind> = K extends { spec: Schema }
  ? Desired<K>
  : unknown extends WrittenType<K>
    ? Desired<K>
    : WrittenType<K>;

/** A status as a hook returns it. */
export type DesiredStatus<K extends Kind> = Written<K, 'status'>;
