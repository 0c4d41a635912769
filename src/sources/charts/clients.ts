// For a caller that follows repositories and registries, and keeps their archives itself.

export { chartRequest } from './address.ts';
export { sha256Of } from './cache.ts';
export { IndexRepository } from './index-repository.ts';
export { Registry } from './registry.ts';
export { RegistryClient } from './registry-client.ts';
export { downloadVerified } from './repository.ts';
export { newestIn } from './versions.ts';
