// The API's contract. Besides this, the page shares only json.ts with the server.
export type * from '../../src/ui/api/types.ts';
