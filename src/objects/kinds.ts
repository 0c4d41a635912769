// Finds an object's type from its `apiVersion` and `kind`. Nothing here exists at run time.

import type * as builtIn from './built-in-kinds/index.js';

// The index of a folder from `trueup types` fills these. They are global, so that the folder needs no package to import.
declare global {
  interface TrueupKinds {}
  interface TrueupLiveKinds {}
}

/**
 * Objects as they are written, such as `Kinds['apps/v1']['Deployment']`: the built-in kinds, and those of a folder
 * from `trueup types` that the program includes.
 */
export type Kinds = TrueupKinds & Omit<builtIn.Kinds, keyof TrueupKinds>;

/** The same kinds as the API server sends them, with their defaults filled in. */
export type LiveKinds = TrueupLiveKinds & Omit<builtIn.LiveKinds, keyof TrueupLiveKinds>;

/** An object of any of the `Kinds`. Its `apiVersion` and `kind` say which. */
export type KnownObject = { [ApiVersion in keyof Kinds]: Kinds[ApiVersion][keyof Kinds[ApiVersion]] }[keyof Kinds];

export type BuiltInApiVersion = keyof builtIn.Kinds;

/** A kind's type in `Kinds` or `LiveKinds`, or `unknown` if it has none. */
export type TypeIn<Table, ApiVersion, KindName> = ApiVersion extends keyof Table
  ? KindName extends keyof Table[ApiVersion]
    ? Table[ApiVersion][KindName]
    : unknown
  : unknown;

/** Unlike `Omit`, it keeps the named fields of a type that may also have any others. */
export type Without<T, Names> = { [Field in keyof T as Exclude<Field, Names>]: T[Field] };
