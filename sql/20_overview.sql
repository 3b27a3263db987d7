CREATE VIEW city_overview AS
SELECT
    city,
    name,
    coalesce(photos, 0) + coalesce(rejected_photo_count, 0) AS photos_read,
    coalesce(photos, 0) AS photos_kept,
    coalesce(matched_photo_count, 0) AS photos_matched,
    coalesce(users, 0) AS users,
    coalesce(places, 0) AS places,
    coalesce(visits, 0) AS visits,
    coalesce(trajectories, 0) AS trajectories,
    coalesce(stops, 0) AS stops
FROM cities
LEFT JOIN (SELECT city, count(*) AS photos FROM photos GROUP BY city) USING (city)
LEFT JOIN (
    SELECT city, count(*) AS rejected_photo_count FROM rejected_rows WHERE input = 'photos' GROUP BY city
) USING (city)
LEFT JOIN (
    SELECT city, count(DISTINCT user_id) AS users, count(*) AS visits, sum(photo_count)::BIGINT AS matched_photo_count
    FROM visits GROUP BY city
) USING (city)
LEFT JOIN (SELECT city, count(*) AS places FROM pois GROUP BY city) USING (city)
LEFT JOIN (
    SELECT city, count(*) AS trajectories, sum(stop_count)::BIGINT AS stops FROM trajectories GROUP BY city
) USING (city)
ORDER BY city;
COMMENT ON VIEW city_overview IS 'The dataset statistics of each city, as defined in the papers.';
COMMENT ON COLUMN city_overview.name IS 'The city''s name.';
COMMENT ON COLUMN city_overview.photos_read IS 'Rows and picture files in the photos input.';
COMMENT ON COLUMN city_overview.photos_kept IS 'Photos that were not rejected.';
COMMENT ON COLUMN city_overview.photos_matched IS 'Photos matched to a place, including the photo counts of check-ins.';
COMMENT ON COLUMN city_overview.users IS 'Users with a visit.';
COMMENT ON COLUMN city_overview.places IS 'The number of known places.';
COMMENT ON COLUMN city_overview.visits IS 'The number of visits.';
COMMENT ON COLUMN city_overview.trajectories IS 'The number of trajectories.';
COMMENT ON COLUMN city_overview.stops IS 'The number of trajectory stops.';

CREATE VIEW leaderboard AS
-- Of two scores for the same method and metric, the one with the lower precedence value is kept.
WITH recommendation_scores AS (
    SELECT city, protocol, method, value, standard_error, users AS cases, 1 AS precedence
    FROM benchmark_recommendations WHERE metric = 'ndcg' AND n = 10
    UNION ALL
    SELECT city, protocol, method, value, standard_error, users, 0
    FROM recommendation_metrics WHERE metric = 'ndcg' AND n = 10
), itinerary_scores AS (
    SELECT city, method, queries, f1, f1_error, pairs_f1, pairs_f1_error, 1 AS precedence FROM benchmark_itineraries
    UNION ALL
    SELECT city, method, queries, f1, f1_error, pairs_f1, pairs_f1_error, 0 FROM itinerary_metrics
), scores AS (
    SELECT
        city, 'recommendation' AS task, protocol, method, 'ndcg@10' AS metric, value, standard_error, cases, precedence
    FROM recommendation_scores
    UNION ALL
    SELECT
        city, 'itinerary', CASE WHEN method = 'perstour' THEN 'given_duration' ELSE 'leave_one_out' END, method,
        unnest(['f1', 'pairs_f1']), unnest([f1, pairs_f1]), unnest([f1_error, pairs_f1_error]), queries, precedence
    FROM itinerary_scores
    UNION ALL
    SELECT city, 'itinerary', 'day', method, 'share_seen', share_seen, standard_error, visitors, 1 FROM benchmark_days
), deduplicated_scores AS (
    SELECT * FROM scores
    QUALIFY row_number() OVER (PARTITION BY city, task, protocol, method, metric ORDER BY precedence) = 1
)
SELECT
    city, task, protocol, metric,
    rank() OVER (PARTITION BY city, task, protocol, metric ORDER BY value DESC) AS rank,
    method, value, standard_error, cases
FROM deduplicated_scores
ORDER BY city, task DESC, protocol, metric, rank, method;
COMMENT ON VIEW leaderboard IS 'Each city''s methods ranked by score. Scores from the last refresh take precedence over those of the last benchmark.';
COMMENT ON COLUMN leaderboard.task IS 'recommendation or itinerary.';
COMMENT ON COLUMN leaderboard.protocol IS 'How the data was split.';
COMMENT ON COLUMN leaderboard.metric IS 'ndcg@10, f1, pairs_f1 or share_seen.';
COMMENT ON COLUMN leaderboard.rank IS 'The rank by value; 1 is best.';
COMMENT ON COLUMN leaderboard.method IS 'The method.';
COMMENT ON COLUMN leaderboard.value IS 'The method''s mean score.';
COMMENT ON COLUMN leaderboard.standard_error IS 'The standard error of value.';
COMMENT ON COLUMN leaderboard.cases IS 'The number of users or queries that were scored.';
