interface ImportMetaEnv {
  /** One router's GraphQL URL, or several with commas between. */
  readonly VITE_GRAPHQL_URL?: string;
}
