-- Shared helper macros: city_called resolves a city's name to its id, is_wanted applies the filters who (a user kind),
-- since and until, and one_of validates an enumerated value.

CREATE MACRO period_of(month_start, unit, is_southern) AS
    CASE unit
        WHEN 'month_of_year' THEN month(month_start)
        WHEN 'season' THEN ((month(month_start) + 9 + 6 * is_southern::INTEGER) % 12) // 3
        ELSE (12 * year(month_start) + month(month_start) - 1)
            - (month(month_start) - 1) % CASE unit WHEN 'year' THEN 12 WHEN 'quarter' THEN 3 ELSE 1 END
    END;
COMMENT ON MACRO period_of IS 'The period index of a month: its month number, its season (0 is spring), or the months from year 0 to the start of its month, quarter or year.';

CREATE MACRO period_shares(in_city, unit, who, since, until) AS TABLE
WITH selected_city AS (
    SELECT city_row.city, coalesce(city_row.lat < 0, false) AS is_southern, unit AS period_unit
    FROM cities AS city_row
    WHERE city_row.city = city_called(in_city)
), user_periods AS (
    -- since and until filter whole months, because only the month is stored for photos that match no place.
    SELECT
        active_month.city, active_month.user_id, active_month.month,
        period_of(active_month.month, period_unit, is_southern) AS period
    FROM active_months AS active_month
    JOIN user_kinds AS user_kind_row USING (city, user_id)
    JOIN selected_city USING (city)
    WHERE is_wanted(user_kind_row.user_kind, active_month.month, who, date_trunc('month', since::DATE), until)
), active_user_counts AS (
    SELECT city, period, count(DISTINCT user_id) AS active_users FROM user_periods GROUP BY city, period
), poi_user_counts AS (
    SELECT visit.poi_id, user_period.period, count(DISTINCT visit.user_id) AS users
    FROM visits AS visit
    JOIN user_periods AS user_period
        ON user_period.city = visit.city AND user_period.user_id = visit.user_id
        AND user_period.month = date_trunc('month', visit.visited_at)::DATE
    WHERE visit.has_valid_date
    GROUP BY visit.poi_id, user_period.period
)
SELECT
    poi_id, poi.name, period, coalesce(users, 0) AS users, active_users, coalesce(users, 0) / active_users AS share,
    sum(coalesce(users, 0)) OVER (PARTITION BY poi_id) AS users_of_all_periods
FROM pois AS poi JOIN active_user_counts USING (city) LEFT JOIN poi_user_counts USING (poi_id, period);
COMMENT ON MACRO TABLE period_shares IS 'The user count and share of active users by place and period, on which seasonality and trends are based.';

CREATE MACRO seasonality(in_city, per := 'month', who := NULL, since := NULL, until := NULL) AS TABLE
SELECT
    shares.poi_id, shares.name,
    CASE one_of(per, ['month', 'season'])
        WHEN 'month' THEN monthname(make_date(2000, greatest(shares.period, 1), 1))
        ELSE ['spring', 'summer', 'autumn', 'winter'][shares.period + 1]
    END AS period,
    shares.users, shares.active_users, shares.share
FROM period_shares(
    in_city, replace(one_of(per, ['month', 'season']), 'month', 'month_of_year'), who, since, until
) AS shares
ORDER BY shares.users_of_all_periods DESC, shares.poi_id, shares.period;
COMMENT ON MACRO TABLE seasonality IS 'For each place and month of the year, or season, its users as a share of all who were active in the city then.';

CREATE MACRO trends(in_city, per := 'year', who := NULL, since := NULL, until := NULL) AS TABLE
SELECT
    shares.poi_id, shares.name, make_date(shares.period // 12, shares.period % 12 + 1, 1) AS period,
    shares.users, shares.active_users, shares.share
FROM period_shares(in_city, one_of(per, ['year', 'quarter', 'month']), who, since, until) AS shares
ORDER BY shares.users_of_all_periods DESC, shares.poi_id, shares.period;
COMMENT ON MACRO TABLE trends IS 'For each place and year, quarter or month, its users as a share of all who were active in the city then.';
